/* The tree as one line of JSON. docs/async-output.md lists the keys. */
#include <limits.h>
#include <unistd.h>

#include "io/escape.h"
#include "tools/async/output/labels.h"

#define JSON_VERSION "1"

struct writer {
    struct st_buffer *out;
    struct st_buffer words;
    struct st_slice folder;
};

ST_INLINE void put_text(struct st_buffer *out, const char *key, const char *text)
{
    st_put(out, key);
    st_put_json_untyped(out, text);
}

ST_INLINE void put_number(struct st_buffer *out, const char *key, uint64_t value, bool is_known)
{
    st_put(out, key);
    if (is_known) {
        st_put_decimal(out, value);
    } else {
        st_put(out, "null");
    }
}

static void put_locals(struct st_buffer *out, const struct st_async_node *node)
{
    st_put(out, ",\"locals\":[");
    for (size_t i = 0; i < node->local_count; i++) {
        put_text(out, i ? ",{\"name\":" : "{\"name\":", node->locals[i].name);
        put_text(out, ",\"type\":", node->locals[i].type);
        put_text(out, ",\"value\":", node->locals[i].value);
        st_put_char(out, '}');
    }
    st_put_char(out, ']');
}

static void put_optional_keys(struct st_buffer *out, const struct st_async_node *node)
{
    if (node->type) {
        put_text(out, ",\"type\":", node->type);
    }
    if (node->runtime_addr) {
        st_put(out, ",\"address\":\"");
        st_put_address(out, node->runtime_addr);
        st_put_char(out, '"');
    }
    if (node->is_library) {
        st_put(out, ",\"library\":true");
    }
    if (node->place) {
        put_text(out, ",\"place\":", node->place);
    }
    if (node->note) {
        put_text(out, ",\"note\":", node->note);
    }
    if (node->instances > 1) {
        put_number(out, ",\"instances\":", node->instances, true);
    }
    if (node->kind == ST_NODE_SYNC && node->polls != ST_POLLS_UNKNOWN && node->polls > 0) {
        put_number(out, ",\"calls\":", node->polls, true);
    }
    if (node->poll_ns) {
        put_number(out, ",\"poll_ns\":", node->poll_ns, true);
        put_number(out, ",\"longest_poll_ns\":", node->longest_poll_ns, true);
        put_number(out, ",\"blocking_polls\":", node->blocking_polls, true);
    }
    if (node->local_count) {
        put_locals(out, node);
    }
}

static void put_node(struct st_buffer *out, const struct st_async_node *node)
{
    static const char *const edges[] = {
        [ST_EDGE_NONE] = "null", [ST_EDGE_AWAIT] = "\"await\"", [ST_EDGE_CALL] = "\"call\""};
    put_text(out, "{\"name\":", node->name);
    st_put(out, ",\"kind\":\"");
    st_put(out, st_async_kind_name(node));
    st_put(out, "\",\"edge\":");
    st_put(out, edges[node->edge]);
    put_number(out, ",\"cid\":", node->cid, node->cid != 0);
    put_number(out, ",\"polls\":", node->polls,
               node->polls != ST_POLLS_UNKNOWN && node->kind == ST_NODE_ASYNC);
    st_put(out, ",\"state\":\"");
    st_put(out, st_async_state_name(node));
    put_text(out, "\",\"file\":", node->file);
    put_number(out, ",\"line\":", node->line, node->line != 0);
    put_optional_keys(out, node);
}

static void put_words(struct writer *writer, const char *key)
{
    if (writer->words.bytes.count > 0) {
        st_put(writer->out, key);
        st_put_json_string(writer->out, st_buffer_slice(&writer->words));
        st_buffer_clear(&writer->words);
    }
}

static void put_labels(struct writer *writer, const struct st_async_row *row)
{
    put_number(writer->out, ",\"count\":", row->count, true);
    st_put(writer->out, row->details_differ ? ",\"example\":true" : "");
    st_async_put_location(&writer->words, row->node, writer->folder);
    put_words(writer, ",\"location\":");
    st_async_put_figures(&writer->words, row);
    put_words(writer, ",\"figures\":");
    st_async_put_blocking(&writer->words, row);
    put_words(writer, ",\"blocking\":");
}

static void put_head(struct st_buffer *out, const struct st_async_tree *tree)
{
    put_text(out, "{\"version\":" JSON_VERSION ",\"target\":", tree->target);
    put_text(out, ",\"reason\":", tree->reason);
    put_number(out, ",\"elapsed_ns\":", tree->elapsed_ns, tree->elapsed_ns != 0);
    st_put(out, ",\"findings\":[");
    for (size_t i = 0; i < tree->findings.count; i++) {
        put_text(out, i ? "," : "", tree->findings.items[i]);
    }
    st_put_char(out, ']');
}

void st_async_put_json(struct st_buffer *out, const struct st_async_rows *rows, bool labels)
{
    char folder[PATH_MAX];
    struct writer writer = {
        .out = out,
        .folder = st_slice_of(labels && getcwd(folder, sizeof folder) ? folder : ""),
    };
    put_head(out, rows->tree);
    if (labels) {
        st_async_put_heading(&writer.words, rows->tree);
        put_words(&writer, ",\"heading\":");
    }

    st_put(out, ",\"roots\":[");
    size_t open = 0;
    for (size_t i = 0; i < rows->count; i++) {
        struct st_async_row row = st_async_row_at(rows, i);
        for (; open > row.node->depth; open--) {
            st_put(out, open - 1 == row.node->depth ? "]}," : "]}");
        }
        put_node(out, row.node);
        if (labels) {
            put_labels(&writer, &row);
        }
        st_put(out, ",\"children\":[");
        open++;
    }
    for (size_t i = 0; i <= open; i++) {
        st_put(out, "]}");
    }
    st_put_char(out, '\n');
    out->failed |= writer.words.failed;
    st_buffer_free(&writer.words);
}

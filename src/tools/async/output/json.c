/* The tree as one line of JSON. docs/async/output.md lists the keys. */
#include "io/json.h"

#include <limits.h>
#include <unistd.h>

#include "tools/async/output/labels.h"
#include "tools/async/output/summary.h"

#define JSON_VERSION 1

struct tree_writer {
    struct st_json json;
    struct st_map encoded; /* by the address of a string: its JSON, as a text */
    struct st_arena arena;
};

static const struct st_text *encode(struct tree_writer *self, const char *string)
{
    ST_CLEANUP(st_buffer_free) struct st_buffer out = {0};
    struct st_json json = st_json_into(&out);
    st_json_string(&json, NULL, string);
    st_must(!out.failed);
    const struct st_text *text = st_must(st_text_new(&self->arena, st_buffer_slice(&out)));
    st_must(st_map_put(&self->encoded, (uintptr_t)string, (uintptr_t)text));
    return text;
}

/* For a string that many nodes point at, which is then escaped only once. */
ST_INLINE void put_shared(struct tree_writer *self, const char *key, const char *string)
{
    const struct st_text *text =
        st_map_get_pointer(&self->encoded, (uintptr_t)string) ?: encode(self, string);
    st_put_text_as_is(st_json_value(&self->json, key), st_text_slice(text));
}

void st_async_put_locals_json(struct st_json *json, const struct st_async_node *node)
{
    st_json_array(json, "locals");
    for (size_t i = 0; i < node->local_count; i++) {
        st_json_object(json, NULL);
        st_json_string(json, "name", node->locals[i].name);
        st_json_string(json, "type", node->locals[i].type);
        st_json_string(json, "value", node->locals[i].value);
        st_json_end_object(json);
    }
    st_json_end_array(json);
}

static void put_optional_keys(struct tree_writer *self, const struct st_async_node *node)
{
    struct st_json *json = &self->json;
    if (node->type) {
        put_shared(self, "type", node->type);
    }
    if (node->runtime_addr) {
        st_json_address(json, "address", node->runtime_addr);
    }
    if (node->is_library) {
        st_json_bool(json, "library", true);
    }
    st_json_string_if_known(json, "place", node->place);
    st_json_string_if_known(json, "note", node->note);
    if (node->task_state != ST_TASK_STATE_NONE) {
        st_json_object(json, "task");
        st_json_number_or_null(json, "id", node->task_id, node->task_id != 0);
        st_json_word(json, "state", st_async_task_state_name(node));
        st_json_end_object(json);
    }
    st_async_put_wait_json(json, node->wait);
    if (node->instances > 1) {
        st_json_number(json, "instances", node->instances);
    }
    if (node->kind == ST_NODE_SYNC && node->polls != ST_POLLS_UNKNOWN && node->polls > 0) {
        st_json_number(json, "calls", node->polls);
    }
    if (node->poll_ns) {
        st_json_number(json, "poll_ns", node->poll_ns);
    }
    if (node->poll_ns || node->blocking_polls) {
        st_json_number(json, "longest_poll_ns", node->longest_poll_ns);
        st_json_number(json, "blocking_polls", node->blocking_polls);
    }
    if (node->local_count) {
        st_async_put_locals_json(json, node);
    }
}

static void put_node(struct tree_writer *self, const struct st_async_node *node)
{
    struct st_json *json = &self->json;
    static const char *const edges[] = {[ST_EDGE_AWAIT] = "await", [ST_EDGE_CALL] = "call"};
    put_shared(self, "name", node->name);
    put_shared(self, "kind", st_async_kind_name(node));
    put_shared(self, "edge", edges[node->edge]);
    st_json_number_or_null(json, "cid", node->cid, node->cid != 0);
    st_json_number_or_null(json, "polls", node->polls,
                           node->polls != ST_POLLS_UNKNOWN && node->kind == ST_NODE_ASYNC);
    put_shared(self, "state", st_async_state_name(node));
    put_shared(self, "file", node->file);
    st_json_number_or_null(json, "line", node->line, node->line != 0);
    put_optional_keys(self, node);
}

static void take_label(struct st_json *json, const char *key, struct st_buffer *label)
{
    if (label->bytes.count > 0) {
        st_json_take(json, key, label);
    }
}

/* What a lock or a task's handle waits for is its note too. */
static void put_wait_note(struct st_json *json, const struct st_async_row *row,
                          struct st_buffer *label)
{
    const struct st_wait *wait = row->node->wait;
    if (wait && !row->node->note && (wait->kind == ST_WAIT_LOCK || wait->kind == ST_WAIT_TASK)) {
        st_async_put_waits(label, row);
        take_label(json, "note", label);
    }
}

static void put_labels(struct st_json *json, const struct st_async_row *row, struct st_slice folder,
                       struct st_buffer *label)
{
    static const char *const looks[] = {"full", "name", "wait", "folded"};
    st_json_number(json, "count", row->count);
    st_json_word(json, "look", looks[row->look]);
    if (row->name != row->node->name) {
        st_json_string(json, "title", row->name);
    }
    st_async_put_place(label, row);
    take_label(json, "where", label);
    st_async_put_waits(label, row);
    take_label(json, "waits", label);
    if (row->connection) {
        st_async_put_socket(label, row->connection);
        take_label(json, "connection", label);
    }
    if (row->waits_differ) {
        st_json_bool(json, "waits_example", true);
    }
    if (row->details_differ) {
        st_json_bool(json, "example", true);
    }
    st_async_put_location(label, row->node->file, row->node->line, folder);
    take_label(json, "location", label);
    st_async_put_figures(label, row);
    take_label(json, "figures", label);
    st_async_put_blocking(label, row);
    take_label(json, "blocking", label);
}

static void put_head(struct st_json *json, const struct st_async_tree *tree)
{
    st_json_number(json, "version", JSON_VERSION);
    st_json_string(json, "target", tree->target);
    st_json_string(json, "reason", tree->reason);
    st_json_number_or_null(json, "elapsed_ns", tree->elapsed_ns, tree->elapsed_ns != 0);
    st_json_array(json, "findings");
    ST_VEC_EACH (finding, &tree->findings) {
        st_json_string(json, NULL, *finding);
    }
    st_json_end_array(json);
}

/* The tree and each node are an object that ends with the array of what is below it. */
static void close_to(struct st_json *json, size_t open_count)
{
    while (json->depth > 2 * open_count) {
        st_json_end_array(json);
        st_json_end_object(json);
    }
}

void st_async_put_json(struct st_buffer *out, const struct st_async_rows *rows, bool labels,
                       struct st_async_spill *spill)
{
    char path[PATH_MAX];
    struct st_slice folder = st_slice_of(labels ? getcwd(path, sizeof path) : NULL);
    ST_CLEANUP(st_buffer_free) struct st_buffer label = {0};
    struct tree_writer self = {.json = st_json_into(out)};
    struct st_json *json = &self.json;
    st_arena_init(&self.arena);

    st_json_object(json, NULL);
    put_head(json, rows->tree);
    st_async_put_summary_json(json, rows->tree->summary);
    if (labels) {
        st_async_put_heading(&label, rows->tree);
        take_label(json, "heading", &label);
        st_json_array(json, "census");
        for (unsigned line = 0; line < ST_CENSUS_LINES; line++) {
            st_async_put_census(&label, rows->outline, line);
            take_label(json, NULL, &label);
        }
        st_json_end_array(json);
        st_async_put_summary(&label, rows->tree->summary, folder);
        take_label(json, "summary_table", &label);
    }

    st_json_array(json, "roots");
    for (size_t i = 0; i < rows->count; i++) {
        struct st_async_row row = st_async_row_at(rows, i);
        close_to(json, row.depth + 1ULL);
        st_json_object(json, NULL);
        put_node(&self, row.node);
        if (labels) {
            put_labels(json, &row, folder, &label);
        } else {
            put_wait_note(json, &row, &label);
        }
        st_json_array(json, "children");
        st_async_spill(out, spill);
    }
    close_to(json, 0);
    st_json_end_line(json);

    st_map_free(&self.encoded);
    st_arena_free(&self.arena);
}

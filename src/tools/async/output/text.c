/* The tree for a terminal. Solid lines are awaits and dashed ones calls. */
#include <limits.h>
#include <unistd.h>

#include "io/escape.h"
#include "tools/async/output/labels.h"
#include "tools/async/output/summary.h"

/* Deeper rows give their depth as a number, so that output grows no faster than the tree. */
#define MOST_INDENTS 48

#define RED "1;31"
#define BLUE "1;34"
#define DIM_RED "31"
#define DIM_BLUE "34"
#define YELLOW "33"
#define FAINT "2"
#define BOLD "1"

enum {
    HAS_SIBLING_BELOW = 1,
    HAS_CHILD = 2,
};

struct tree_printer {
    struct st_buffer *out;
    struct st_buffer label; /* what goes out next, before it is escaped */
    bool has_colour;
    struct st_slice folder;
    bool continues[MOST_INDENTS + 1]; /* by depth: a later row hangs on this line */
};

static void put_label(struct tree_printer *printer, const char *before, const char *colour)
{
    if (printer->label.bytes.count == 0) {
        return;
    }
    st_put(printer->out, before);
    if (colour && printer->has_colour) {
        st_put_format(printer->out, "\033[%sm", colour);
    }
    st_put_printable(printer->out, st_buffer_slice(&printer->label));
    st_put(printer->out, colour && printer->has_colour ? "\033[m" : "");
    st_buffer_clear(&printer->label);
}

static void put_lines(struct tree_printer *printer, uint32_t depth)
{
    for (uint32_t level = 1; level <= st_min(depth, MOST_INDENTS); level++) {
        st_put(printer->out, printer->continues[level] ? "│  " : "   ");
    }
}

static void put_edge(struct tree_printer *printer, const struct st_async_node *node, bool is_last)
{
    if (node->depth == 0) {
        return;
    }
    put_lines(printer, node->depth - 1);
    if (node->depth > MOST_INDENTS) {
        st_put_format(printer->out, "(depth %u) ", node->depth);
    } else {
        printer->continues[node->depth] = !is_last;
    }
    st_put(printer->out, is_last ? "└" : "├");
    st_put(printer->out, node->edge == ST_EDGE_CALL ? "╌ " : "─ ");
}

static void put_summary(struct tree_printer *printer, const struct st_async_row *row)
{
    static const char *const colours[2][2] = {{RED, DIM_RED}, {BLUE, DIM_BLUE}};
    const struct st_async_node *node = row->node;
    struct st_buffer *label = &printer->label;
    if (row->count > 1) {
        st_put_count(label, row->count);
        st_put(label, " × ");
        put_label(printer, "", BOLD);
    }
    st_put_format(label, "%s %s", st_async_kind_name(node), node->name ? node->name : "??");
    put_label(printer, "", colours[node->kind == ST_NODE_SYNC][node->is_library]);

    if (node->kind == ST_NODE_ASYNC) {
        st_put(label, st_async_state_name(node));
        bool is_bad = node->state == ST_STATE_CORRUPT || node->state == ST_STATE_PANICKED;
        put_label(printer, "  ", is_bad ? YELLOW : NULL);
    }
    st_async_put_location(label, node->file, node->line, printer->folder);
    put_label(printer, node->kind == ST_NODE_ASYNC ? " at " : "  at ",
              node->is_library ? FAINT : NULL);
    st_async_put_figures(label, row);
    put_label(printer, "  ", NULL);
    if (node->place) {
        st_put_format(label, "[%s]", node->place);
        put_label(printer, "  ", FAINT);
    }
    st_put_char(printer->out, '\n');
}

static void put_detail(struct tree_printer *printer, const struct st_async_row *row, unsigned links,
                       const char *colour)
{
    if (printer->label.bytes.count > 0) {
        put_lines(printer, row->node->depth);
        put_label(printer, links & HAS_CHILD ? "│    " : "     ", colour);
        st_put_char(printer->out, '\n');
    }
}

static void put_details(struct tree_printer *printer, const struct st_async_row *row,
                        unsigned links)
{
    const struct st_async_node *node = row->node;
    const char *example = row->details_differ ? " (in the first of them)" : "";
    st_async_put_blocking(&printer->label, row);
    put_detail(printer, row, links, YELLOW);
    if (node->note) {
        st_put_format(&printer->label, "%s%s", node->note, example);
        put_detail(printer, row, links, YELLOW);
    }
    for (const struct st_async_local *local = node->locals;
         local && local < node->locals + node->local_count; local++) {
        st_put_format(&printer->label, "%s: %s = %s%s", local->name ? local->name : "_",
                      local->type ? local->type : "_", local->value ? local->value : "??", example);
        put_detail(printer, row, links, FAINT);
    }
}

/* From the end, it keeps the depths that have a row below, as a stack. */
static void find_links(const struct st_async_rows *rows, st_bytes *links)
{
    ST_AUTO_FREE st_u32s below = {0};
    st_must(st_vec_resize(links, rows->count));
    for (size_t i = rows->count; i-- > 0;) {
        uint32_t depth = st_async_row_at(rows, i).node->depth;
        links->items[i] = 0;
        for (; below.count > 0 && *st_vec_last(&below) >= depth; below.count--) {
            links->items[i] |= *st_vec_last(&below) == depth ? HAS_SIBLING_BELOW : HAS_CHILD;
        }
        st_vec_add(&below, depth);
    }
}

void st_async_put_text(struct st_buffer *out, const struct st_async_rows *rows, bool has_colour)
{
    char folder[PATH_MAX];
    struct tree_printer printer = {
        .out = out,
        .has_colour = has_colour,
        .folder = st_slice_of(getcwd(folder, sizeof folder) ? folder : ""),
    };
    st_async_put_heading(&printer.label, rows->tree);
    put_label(&printer, "", BOLD);
    st_put_char(out, '\n');

    ST_AUTO_FREE st_bytes links = {0};
    find_links(rows, &links);
    for (size_t i = 0; i < rows->count; i++) {
        struct st_async_row row = st_async_row_at(rows, i);
        st_put(out, row.node->depth == 0 ? "\n" : "");
        put_edge(&printer, row.node, !(links.items[i] & HAS_SIBLING_BELOW));
        put_summary(&printer, &row);
        put_details(&printer, &row, links.items[i]);
    }

    st_async_put_summary(out, rows->tree->summary, printer.folder);

    /* They come last, where a terminal still shows them after a long tree. */
    ST_VEC_EACH (finding, &rows->tree->findings) {
        st_put(&printer.label, *finding);
        put_label(&printer, finding == rows->tree->findings.items ? "\n" : "", YELLOW);
        st_put_char(out, '\n');
    }
    out->failed |= printer.label.failed;
    st_buffer_free(&printer.label);
}

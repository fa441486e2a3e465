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
#define GREEN "32"

#define EXAMPLE " (in the first of them)"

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

static void put_edge(struct tree_printer *printer, const struct st_async_row *row, bool is_last)
{
    if (row->depth == 0) {
        return;
    }
    put_lines(printer, row->depth - 1);
    if (row->depth > MOST_INDENTS) {
        st_put_format(printer->out, "(depth %u) ", row->depth);
    } else {
        printer->continues[row->depth] = !is_last;
    }
    st_put(printer->out, is_last ? "└" : "├");
    st_put(printer->out, row->node->edge == ST_EDGE_CALL ? "╌ " : "─ ");
}

static void label_waits(struct tree_printer *printer, const struct st_async_row *row)
{
    st_async_put_waits(&printer->label, row);
    st_put(&printer->label, row->node->wait && row->waits_differ ? EXAMPLE : "");
}

static void put_state(struct tree_printer *printer, const struct st_async_row *row)
{
    const struct st_async_node *node = row->node;
    bool is_waiting = node->state == ST_STATE_PENDING || node->state == ST_STATE_SUSPENDED;
    if (row->look == ST_LOOK_NAME && is_waiting) {
        return;
    }
    if (node->kind == ST_NODE_ASYNC) {
        st_put(&printer->label, st_async_state_name(node));
        bool is_bad = node->state == ST_STATE_CORRUPT || node->state == ST_STATE_PANICKED;
        put_label(printer, "  ", is_bad ? YELLOW : NULL);
    }
    st_async_put_location(&printer->label, node->file, node->line, printer->folder);
    put_label(printer, node->kind == ST_NODE_ASYNC ? " at " : "  at ",
              node->is_library ? FAINT : NULL);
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
    if (row->look == ST_LOOK_WAIT) {
        label_waits(printer, row);
        put_label(printer, "", GREEN);
        st_put_char(printer->out, '\n');
        return;
    }
    st_put_format(label, "%s %s", st_async_kind_name(node), row->name ? row->name : "??");
    put_label(printer, "", colours[node->kind == ST_NODE_SYNC][node->is_library]);

    put_state(printer, row);
    st_async_put_figures(label, row);
    put_label(printer, "  ", NULL);
    st_put_char(label, '[');
    st_async_put_place(label, row);
    if (row->connection) {
        st_put(label, label->bytes.count > 1 ? ", " : "");
        st_async_put_socket(label, row->connection);
        st_put(label, row->waits_differ ? ", and others" : "");
    }
    st_put_char(label, ']');
    label->bytes.count = label->bytes.count > strlen("[]") ? label->bytes.count : 0;
    put_label(printer, "  ", FAINT);
    st_put_char(printer->out, '\n');
}

static void put_detail(struct tree_printer *printer, const struct st_async_row *row, unsigned links,
                       const char *colour)
{
    if (printer->label.bytes.count > 0) {
        put_lines(printer, row->depth);
        put_label(printer, links & HAS_CHILD ? "│    " : "     ", colour);
        st_put_char(printer->out, '\n');
    }
}

static void put_details(struct tree_printer *printer, const struct st_async_row *row,
                        unsigned links)
{
    const struct st_async_node *node = row->node;
    const char *example = row->details_differ ? EXAMPLE : "";
    if (row->look == ST_LOOK_WAIT) {
        return;
    }
    label_waits(printer, row);
    put_detail(printer, row, links, GREEN);
    st_async_put_blocking(&printer->label, row);
    put_detail(printer, row, links, YELLOW);
    if (node->note) {
        st_put_format(&printer->label, "%s%s", node->note, example);
        put_detail(printer, row, links, YELLOW);
    }
    for (const struct st_async_local *local = node->locals;
         row->look == ST_LOOK_FULL && local && local < node->locals + node->local_count; local++) {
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
        uint32_t depth = st_async_row_at(rows, i).depth;
        links->items[i] = 0;
        for (; below.count > 0 && *st_vec_last(&below) >= depth; below.count--) {
            links->items[i] |= *st_vec_last(&below) == depth ? HAS_SIBLING_BELOW : HAS_CHILD;
        }
        st_vec_add(&below, depth);
    }
}

static void put_head(struct tree_printer *printer, const struct st_async_rows *rows)
{
    st_async_put_heading(&printer->label, rows->tree);
    put_label(printer, "", BOLD);
    for (unsigned line = 0; line < ST_CENSUS_LINES; line++) {
        st_async_put_census(&printer->label, rows->outline, line);
        put_label(printer, "\n", NULL);
    }
    st_put_char(printer->out, '\n');

    ST_VEC_EACH (finding, &rows->tree->findings) {
        st_put(&printer->label, *finding);
        put_label(printer, finding == rows->tree->findings.items ? "\n" : "", YELLOW);
        st_put_char(printer->out, '\n');
    }
}

void st_async_put_text(struct st_buffer *out, const struct st_async_rows *rows, bool has_colour,
                       struct st_async_spill *spill)
{
    char folder[PATH_MAX];
    struct tree_printer printer = {
        .out = out,
        .has_colour = has_colour,
        .folder = st_slice_of(getcwd(folder, sizeof folder) ? folder : ""),
    };
    put_head(&printer, rows);

    ST_AUTO_FREE st_bytes links = {0};
    find_links(rows, &links);
    bool is_compact = false; /* the short tasks of libraries get no blank lines between them */
    for (size_t i = 0; i < rows->count; i++) {
        struct st_async_row row = st_async_row_at(rows, i);
        st_put(out, row.depth == 0 && !is_compact ? "\n" : "");
        is_compact = row.is_in_library_task && !rows->outline->request.unfolds;
        put_edge(&printer, &row, !(links.items[i] & HAS_SIBLING_BELOW));
        put_summary(&printer, &row);
        put_details(&printer, &row, links.items[i]);
        st_async_spill(out, spill);
    }

    st_async_put_summary(out, rows->tree->summary, printer.folder);
    out->failed |= printer.label.failed;
    st_buffer_free(&printer.label);
}

/* Snapshots as text, JSON or a page. Text and the page fold and group; JSON lists each node. */
#pragma once

#include "base/buffer.h"
#include "tools/async/tree.h"

enum st_async_style {
    ST_ASYNC_TEXT,
    ST_ASYNC_JSON,
    ST_ASYNC_HTML,
};

/* Their names for --format, and then NULL. */
extern const char *const st_async_styles[];

/* Where a large snapshot is written to while it is being formatted. */
struct st_async_spill {
    int fd;
    struct st_error *err;
    bool has_failed;
};

/* Set the first members, and zero the rest. */
struct st_async_view {
    enum st_async_style style;
    bool has_colour;
    bool lists_each;              /* no grouping */
    bool unfolds;                 /* text and the page show the wrappers of libraries too */
    const char *filter;           /* only the roots that mention it, or NULL */
    bool groups_json;             /* JSON as the page has it, for another host of view.js */
    struct st_async_spill *spill; /* or NULL */

    size_t snapshot_count; /* private */
};

/* Appends one more snapshot; call st_async_view_end after the last. Failure shows in `out`. */
void st_async_view_put(struct st_async_view *view, const struct st_async_tree *tree,
                       struct st_buffer *out);
void st_async_view_end(struct st_async_view *view, struct st_buffer *out);

/* Private to the views: a tree as the rows that are shown, each for one node or for equal ones. */
#pragma once

#include "base/buffer.h"
#include "tools/async/tree.h"

/* Up to this many equal subtrees stay apart if a CID, a note or a local could tell them apart. */
#define ST_MOST_KEPT_APART 8

struct st_async_row {
    const struct st_async_node *node; /* the first that it stands for */
    uint64_t members;                 /* all that it stands for */
    uint64_t count;                   /* of those, how many are under each of their parents */
    uint64_t lowest_cid;
    uint64_t highest_cid;
    uint64_t fewest_polls; /* both are ST_POLLS_UNKNOWN if any member's count is */
    uint64_t most_polls;
    uint64_t poll_ns;
    uint64_t longest_poll_ns;
    uint64_t blocking_polls;
    bool details_differ; /* the node's note and locals are only an example */
};

/* Each row comes before its children, as in the tree. */
struct st_async_rows {
    const struct st_async_tree *tree;
    size_t count;
    ST_VEC(struct st_async_row) groups; /* empty if each node is its own row */
};

void st_async_rows_make(struct st_async_rows *rows, const struct st_async_tree *tree, bool groups);
void st_async_rows_free(struct st_async_rows *rows);
struct st_async_row st_async_row_at(const struct st_async_rows *rows, size_t index);

/* One line for each row. */
void st_async_put_text(struct st_buffer *out, const struct st_async_rows *rows, bool has_colour);

/* One line. With `labels`, it also has the labels that view.js draws. */
void st_async_put_json(struct st_buffer *out, const struct st_async_rows *rows, bool labels);

/* Private to the views: a tree as the rows that are shown, each for one node or for equal ones. */
#pragma once

#include "base/buffer.h"
#include "tools/async/output/outline.h"
#include "tools/async/output/view.h"

/* Up to this many equal subtrees stay apart if a CID, a note or a local could tell them apart. */
#define ST_MOST_KEPT_APART 8

struct st_async_row {
    const struct st_async_node *node; /* the first that it stands for */
    const char *name;
    const struct st_wait *connection; /* the socket of a task whose node for it is folded */
    uint32_t depth;
    uint8_t look;
    bool is_in_library_task;
    uint64_t members; /* all that it stands for */
    uint64_t count;   /* of those, how many are under each of their parents */
    uint64_t lowest_task;
    uint64_t highest_task;
    int64_t soonest; /* of their timers */
    int64_t latest;
    uint64_t lowest_cid;
    uint64_t highest_cid;
    uint64_t fewest_polls; /* both are ST_POLLS_UNKNOWN if any member's count is */
    uint64_t most_polls;
    uint64_t poll_ns;
    uint64_t longest_poll_ns;
    uint64_t blocking_polls;
    bool details_differ; /* the node's note and locals are only an example */
    bool waits_differ;   /* and so is its wait, or its connection */
};

/* Each row comes before its children, as in the tree. */
struct st_async_rows {
    const struct st_async_tree *tree;
    const struct st_async_outline *outline; /* NULL for all nodes as they are */
    size_t count;
    ST_VEC(struct st_async_row) groups; /* empty if each node is its own row */
};

/* Only an outline can be grouped. It must outlive the rows. */
void st_async_rows_make(struct st_async_rows *rows, const struct st_async_tree *tree,
                        const struct st_async_outline *outline, bool groups);
void st_async_rows_free(struct st_async_rows *rows);
struct st_async_row st_async_row_at(const struct st_async_rows *rows, size_t index);
struct st_async_row st_async_row_of(const struct st_async_node *node);

/* Call it between rows, so that memory does not follow the size of the output. */
ST_INLINE void st_async_spill(struct st_buffer *out, struct st_async_spill *spill)
{
    if (spill && !spill->has_failed) {
        spill->has_failed = !st_spill(out, spill->fd, spill->err);
    }
}

/* One line for each row. Here and below, `spill` may be NULL. */
void st_async_put_text(struct st_buffer *out, const struct st_async_rows *rows, bool has_colour,
                       struct st_async_spill *spill);

/* One line. With `labels`, it also has the labels that view.js draws. */
void st_async_put_json(struct st_buffer *out, const struct st_async_rows *rows, bool labels,
                       struct st_async_spill *spill);

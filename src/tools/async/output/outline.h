/* Private to the views: which nodes of a tree are shown, how, and in which order. */
#pragma once

#include "tools/async/tree.h"

#define ST_WAIT_UNKNOWN ST_WAIT_KIND_COUNT /* in a census, as one more kind */

enum st_async_look {
    ST_LOOK_FULL,
    ST_LOOK_NAME, /* a library's root, whose line in that library is of no interest */
    ST_LOOK_WAIT, /* only what it waits for */
    ST_LOOK_FOLDED,
};

struct st_outline_entry {
    uint32_t node;
    uint32_t depth;
    uint32_t named;      /* the node whose name it goes by */
    uint32_t connection; /* plus one: in a root, the folded node that has the task's socket */
    uint8_t look;
    bool is_in_library_task; /* none of its root's nodes is the user's */
};

struct st_async_census {
    uint64_t states[ST_TASK_STATE_COUNT];
    ST_VEC(struct st_census_line {
        uint32_t kinds; /* a bit for each st_wait_kind that a task waits for */
        uint64_t count;
    })
    waits; /* the most common first */
};

struct st_outline_request {
    const char *filter; /* only roots with a node that mentions this, in any case; or NULL */
    bool unfolds;       /* every node is shown in full */
    bool keeps_folded;  /* they stay in the list, for a page that can show them */
    bool keeps_order;   /* or else the tasks of libraries come last */
};

/* Each entry comes before its children, as in the tree. */
struct st_async_outline {
    const struct st_async_tree *tree;
    struct st_outline_request request;
    ST_VEC(struct st_outline_entry) entries;
    struct st_async_census census; /* of all roots */
    uint64_t root_count;
    uint64_t matched_count;
};

void st_async_outline_make(struct st_async_outline *outline, const struct st_async_tree *tree,
                           struct st_outline_request request);
void st_async_outline_free(struct st_async_outline *outline);

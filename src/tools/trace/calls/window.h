/* The batches that have been read and that the tracker has yet to follow, for it to look ahead in.
 */
#pragma once

#include "tools/trace/calls/sp_finder.h"
#include "tools/trace/lib/calls/tracker.h"

struct st_held_trap {
    struct st_trap trap;
    bool is_there;
};

/* A zeroed one is empty. */
struct st_call_window {
    ST_VEC(struct st_batch) batches; /* copies, whose pointers are set before use */
    ST_VEC(struct st_held_trap) traps;
    struct st_sp_writes writes;
    st_u32s blocks;
};

/* Copies a batch. With a finder, sp comes from its accesses. False when memory is out. */
bool st_call_window_hold(struct st_call_window *window, const struct st_batch *batch,
                         struct st_sp_finder *finder);

/* Its blocks, and one more for each batch, so that empty ones cannot pile up. */
ST_INLINE size_t st_call_window_weight(const struct st_call_window *window)
{
    return window->blocks.count + window->batches.count;
}

/* Feeds batches for as long as a weight of `kept` stays behind them. False when memory is out. */
bool st_call_window_release(struct st_call_window *window, struct st_calls *calls, size_t kept);
void st_call_window_free(struct st_call_window *window);

/*
 * Walking one thread's stack again and again, as a profiler does.
 *
 * The outer frames are mostly those of the last walk. A memo keeps each of them with the words of
 * the stack that led from it to its caller. A walk that meets a frame of the memo, and finds all
 * those words unchanged from there to the root, would only repeat itself. So it ends there, with
 * the same result.
 */
#pragma once

#include "unwind/unwind.h"

struct st_memo_frame {
    uint64_t lookup_pc;
    uint64_t sp;
    uint64_t fp;
    uint64_t return_slot; /* 0 in the root */
    uint64_t return_word;
    uint64_t fp_slot; /* where the caller's frame pointer is saved, if that matters; or 0 */
    bool needs_fp;    /* its own, for this step or a later one */
    bool is_plain;    /* the members above are all that the step depends on */
};

/* A zeroed one is empty. It is for one thread of ours at a time. All of it is private. */
struct st_walk_memo {
    ST_VEC(struct st_memo_frame) known; /* outermost first */
    ST_VEC(struct st_memo_frame) fresh; /* innermost first */
};

void st_walk_memo_free(struct st_walk_memo *memo);

/* Call it when the code at any address may have changed. */
void st_walk_memo_clear(struct st_walk_memo *memo);

/*
 * Runs a started walk to its end, and appends each frame's lookup pc. Unless the stack is whole,
 * *last is the outermost frame. The memo may be NULL. False when memory is out.
 */
bool st_walk_to_end(struct st_walk *walk, struct st_walk_memo *memo, st_u64s *pcs,
                    struct st_frame *last);

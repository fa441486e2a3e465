/* From the raw part of a sample to the frames of its user stack. */
#pragma once

#include "profile/tasks.h"

/* The addresses that name the frames, innermost first: a caller's lies inside its call. */
struct st_user_frames {
    st_u64s sites;
    bool is_cut_short; /* it is plain that callers are missing */
};

/*
 * Unwinds the copy of the stack, if the sample has one, and follows frame pointers from where that
 * ends. Every site but the first is in code of the process. False when memory is out.
 */
bool st_find_user_frames(const struct st_sample *sample, const struct st_task *process,
                         uint32_t stack_bytes, struct st_user_frames *out);

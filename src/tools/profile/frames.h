/* From the raw part of a sample to the frames of its user stack. */
#pragma once

#include "tools/profile/tasks.h"

/* Why a stack ends before its thread's root. */
enum st_cut {
    ST_CUT_NONE,
    ST_CUT_COPY,          /* the copy of the stack is full, and no frame pointer leads on */
    ST_CUT_GUESS,         /* the same, where it is not known how much there is to copy */
    ST_CUT_DEPTH,         /* there are more frames than frame pointers are followed for */
    ST_CUT_FRAME_POINTER, /* they are all that the sample has, and they break off */
    ST_CUT_32_BIT,        /* the same, because the unwinder does not know such code */
    ST_CUT_GENERATED,
    ST_CUT_NO_RULES,
    ST_CUT_NO_FILE,
    ST_CUT_UNREADABLE,
    ST_CUT_KERNEL,
    ST_CUT_UNSEEN, /* of a wait whose stack was not read */
    ST_CUT_KINDS,
};

/* The addresses that name the frames, innermost first: a caller's lies inside its call. */
struct st_user_frames {
    st_u64s pcs;
    enum st_cut cut;
};

/*
 * Unwinds the copy of the stack, if the sample has one, and follows frame pointers from where that
 * ends. Every pc but the first is in code of the process.
 */
void st_unwind_sample(struct st_tasks *tasks, const struct st_sample *sample,
                      const struct st_sampling *sampling, struct st_user_frames *out);

/* The same for a sample that has only registers, with the stack that its thread has now. */
void st_unwind_waiting_thread(struct st_tasks *tasks, const struct st_sample *sample,
                              const struct st_sampling *sampling, struct st_user_frames *out);

/*
 * The same as st_unwind_sample, unless that would have to change `tasks`; then it returns false.
 * Several threads may call it at once.
 */
bool st_unwind_known_task(const struct st_tasks *tasks, const struct st_sample *sample,
                          const struct st_sampling *sampling, struct st_user_frames *out);

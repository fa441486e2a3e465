/*
 * The signature of a stack that a recursion has overflowed. Which call takes the last byte is
 * chance, so it is made of the functions that recur, in an order that follows from their names.
 */
#pragma once

#include "tools/crash/group/frame_class.h"
#include "tools/crash/group/signature.h"

/* The top of a stack. */
struct st_recursion_window {
    const struct st_crash_frame *end;
    bool is_overflow; /* for certain, so that the last calls may be outside the recursion */

    /* For the caller to fill, from the frames before `end`. */
    size_t count;
    struct st_signature_part calls[512];
};

/* False if the crash, whose stack has these frames, is no overflow. */
bool st_recursion_window_init(struct st_recursion_window *window, const struct st_crash *crash,
                              const struct st_crash_frame *top, const struct st_crash_frame *end);

/* False, with the signature untouched, if the calls are no recursion. */
bool st_recursion_signature(struct st_recursion_window *window, struct st_classifier *classifier,
                            struct st_signature *signature);

/* What makes two crashes the same one: the top functions of the thread that crashed. */
#pragma once

#include "base/buffer.h"
#include "tools/crash/model.h"

#define ST_SIGNATURE_DEPTH 3

/* It points into the crash. An inlined function counts as one, so optimization changes nothing. */
struct st_signature {
    size_t count;
    bool is_complete; /* more callers would not add to it */
    struct st_signature_part {
        const struct st_crash_frame *frame;
        const struct symtrail_frame *function; /* in that frame's inline chain */
    } parts[ST_SIGNATURE_DEPTH];
};

/*
 * It skips the runtime and the code that reports a failure, if other code is left. For a stack that
 * a recursion has overflowed, it is the same whichever function was the last.
 */
struct st_signature st_signature_of(const struct st_crash *crash);

/* The function's name or, without one, "libx.so+0x1234". It is not escaped. */
void st_put_signature_name(struct st_buffer *out, const struct st_signature_part *part);

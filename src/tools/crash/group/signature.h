/* What makes two crashes the same one: the top functions of the thread that crashed. */
#pragma once

#include "base/buffer.h"
#include "tools/crash/group/rules.h"

/* It points into the crash. An inlined function counts as one, so optimization changes nothing. */
struct st_signature {
    size_t count;
    size_t depth;     /* the most that it may have */
    bool is_complete; /* more callers would not add to it */
    struct st_signature_part {
        const struct st_crash_frame *frame;
        const struct symtrail_frame *function; /* in that frame's inline chain */
    } parts[ST_DEEPEST_SIGNATURE];

    /* If one of these is set, it alone names the group, and the one part is where the crash was. */
    const char *merging_rule;
    uint32_t digest; /* of a stack that has no names: its addresses' offsets in their pages */
};

/*
 * It skips the runtime and the code that reports a failure, if other code is left. For a stack that
 * a recursion has overflowed, it is the same whichever function was the last.
 */
struct st_signature st_signature_of(const struct st_crash *crash);

/* The name of part `index`: its function's or, without one, "libx.so+0x1234". It is not escaped. */
void st_put_signature_name(struct st_buffer *out, const struct st_signature *signature,
                           size_t index);

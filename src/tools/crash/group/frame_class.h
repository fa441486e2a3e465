/* Telling the program's own code from the runtime and from the code that reports a failure. */
#pragma once

#include "tools/crash/model.h"

enum st_frame_class {
    ST_CLASS_PROGRAM,
    ST_CLASS_RUNTIME,          /* the C library, a sanitizer, the scheduler */
    ST_CLASS_STANDARD_LIBRARY, /* generic code, which may fail a check on its caller's behalf */
    ST_CLASS_MAYBE_LIBC,       /* "raise" or "abort", with nothing to say whose it is */
    ST_CLASS_REPORTER,         /* it reports a failure, whose handlers may be the program's own */
    ST_CLASS_TRACER,           /* likewise, but never the failure of code that was interrupted */
    ST_CLASS_CHECK,            /* its caller has failed */
    ST_CLASS_TRAP, /* its caller was interrupted, by a signal, a fault or an interrupt */
};

/* Whether a frame has neither a name nor an offset that would be the same in the next run. */
ST_INLINE bool st_is_nowhere(const struct st_crash_frame *frame)
{
    const struct symtrail_result *result = &frame->result;
    return !result->frame.function && result->elf_address == 0 &&
           (result->reason == SYMTRAIL_NO_LOAD_ADDRESS ||
            result->reason == SYMTRAIL_MODULE_NOT_FOUND);
}

/* For the functions of one stack. */
struct st_classifier {
    bool is_kernel;
    const struct st_group_rules *rules;    /* or NULL */
    const struct st_text *runtime_library; /* the last module that was found to be one, or NULL */
};

/* `function` is in the frame's inline chain. */
enum st_frame_class st_classify(struct st_classifier *classifier,
                                const struct st_crash_frame *frame,
                                const struct symtrail_frame *function);

/* Likewise, but ST_CLASS_RUNTIME stands for all that cannot tell two crashes apart. It is faster.
 */
enum st_frame_class st_classify_coarsely(struct st_classifier *classifier,
                                         const struct st_crash_frame *frame,
                                         const struct symtrail_frame *function);

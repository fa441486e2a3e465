/*
 * The lines of Ascend's coretrace and stackcore files, for `crash` and for `analyze`. In a log, a
 * line may have any prefix, so a frame must not look like prose. `analyze` knows what its file is,
 * and reads it as asys does: from the start of a line, and whatever follows.
 */
#pragma once

#include "tools/crash/formats/format.h"

struct st_ascend_frame {
    struct st_slice prefix;
    uint64_t number;
    uint64_t pc;

    /* Only in a stackcore. */
    struct st_slice fields; /* all that follows the number */
    uint64_t base;
    struct st_slice path;   /* empty for a frame that is marked "Ignore" */
    struct st_slice remark; /* in parentheses after the path: a function, or "deleted" */
};

bool st_parse_coretrace_frame(struct st_slice line, bool is_in_log, struct st_ascend_frame *frame);
bool st_parse_stackcore_frame(struct st_slice line, bool is_in_log, struct st_ascend_frame *frame);

/* The values may be NULL. */
bool st_parse_coretrace_thread(struct st_slice line, bool is_in_log, uint64_t *tid, uint64_t *pid,
                               struct st_slice *name);

ST_INLINE struct st_raw_frame st_coretrace_raw_frame(const struct st_ascend_frame *frame)
{
    return (struct st_raw_frame){.kind = ST_RAW_RUNTIME, .is_return = frame->number > 0};
}

/* The frame must have a path. */
struct st_raw_frame st_stackcore_raw_frame(struct st_parsed_crash *parsed,
                                           const struct st_ascend_frame *frame);

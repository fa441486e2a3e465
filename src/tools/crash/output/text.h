/* Crashes as text for people. */
#pragma once

#include "print/source_lines.h"
#include "tools/crash/fold.h"

/* Text from a log, as it is but for control characters other than tabs. */
void st_put_log_text(struct st_buffer *out, struct st_slice text);

/* "SIGSEGV, address 0x0 is not mapped" after `opening`; or nothing, if neither is known. */
void st_put_crash_cause(struct st_buffer *out, const struct st_crash *crash, const char *opening);

/* One function of a result's inline chain: "inner at p.c:19:5", "raise+0x12" or "??". */
void st_put_function(struct st_buffer *out, const struct symtrail_result *result,
                     const struct symtrail_frame *function);

/* " (app)", with the offset if there is no line, and the whole path if there is no file. */
void st_put_module(struct st_buffer *out, const struct symtrail_result *result);

/* " [mismatched: WHY]", if the frame's file was refused; or " [no load address]". */
void st_put_refusal(struct st_buffer *out, const struct st_crash *crash,
                    const struct st_crash_frame *frame);

struct st_frame_layout {
    const struct st_crash *crash;
    const struct st_thread_fold *fold; /* that the frame stands for, or NULL */
    struct st_slice prefix;            /* of each line */
    struct st_source_lines *sources;   /* NULL for no source lines */
};

/* Source lines are for the top frames of the primary thread. */
struct st_source_lines *st_sources_for_frame(const struct st_crash *crash,
                                             const struct st_crash_thread *primary, size_t index,
                                             struct st_source_lines *sources);

/*
 *     #1  0x5500000013c9 in inner at /src/p.c:19:5 (app)
 *              19 | return *p;
 *             p = 0x0
 *         inlined in outer at /src/p.c:23:12
 */
void st_put_frame_text(struct st_buffer *out, const struct st_frame_layout *layout, uint64_t number,
                       const struct st_crash_frame *frame);

/* The same from "inner" on, to end a line that the caller has begun. */
void st_put_frame_chain(struct st_buffer *out, const struct st_frame_layout *layout,
                        const struct st_crash_frame *frame);

/* All of a crash that came with no text of its own. */
void st_put_crash_text(struct st_buffer *out, const struct st_crash *crash,
                       struct st_source_lines *sources);

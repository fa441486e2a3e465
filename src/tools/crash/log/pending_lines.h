/* The lines of a log that wait for their frames to be resolved, and how they are then shown. */
#pragma once

#include "print/source_lines.h"
#include "tools/crash/formats/format.h"

/* It begins as zeros, and all of it is private. */
struct st_pending_lines {
    struct st_buffer text;
    ST_VEC(struct st_pending_line {
        size_t start; /* in the text */
        size_t length;
        size_t thread_count; /* once it was read; so the number of its thread, from 1 */
        struct st_line_use use;
    })
    lines;
};

/* About how much memory they take. */
ST_INLINE size_t st_pending_lines_size(const struct st_pending_lines *pending)
{
    return pending->text.bytes.count + pending->lines.count * ST_CACHE_LINE;
}

/* Keeps a line that the crash has just taken or passed over. */
void st_pending_lines_add(struct st_pending_lines *pending, struct st_slice line,
                          struct st_line_use use, const struct st_parsed_crash *parsed);

/* Writes the lines with their frames, the primary thread's first, and frees them. */
void st_put_pending_lines(struct st_buffer *out, struct st_pending_lines *pending,
                          const struct st_log_parser *parser, struct st_source_lines *sources);

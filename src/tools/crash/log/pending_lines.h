/* The lines of a log that wait for their frames to be resolved. A zeroed one is empty. */
#pragma once

#include "tools/crash/formats/format.h"
#include "tools/crash/output/source_lines.h"

struct st_pending_lines {
    struct st_buffer text;
    ST_VEC(struct st_pending_line) lines;
};

/* Keeps a line that `parser` has just read or passed over. */
void st_pending_lines_add(struct st_pending_lines *pending, struct st_slice line,
                          const struct st_log_parser *parser);

/* Writes the lines with their frames, the primary thread's first, and frees them. */
void st_put_pending_lines(struct st_buffer *out, struct st_pending_lines *pending,
                          const struct st_crash *crash, struct st_source_lines *sources);

/* Private to trace/logs: what terminals, debuggers and loggers put around a line. */
#pragma once

#include "base/buffer.h"

/* As st_plain_text, and without a leading prompt. */
struct st_slice st_log_undress(struct st_slice line, struct st_buffer *scratch);

/* Takes indentation, or one word that a logger may have put first: a time, a level or a name. */
bool st_log_drop_prefix(struct st_slice *line);

#define ST_MOST_PREFIXES 12

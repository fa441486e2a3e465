/* Logs of any layout, read by a pattern such as `pc={pc} inst={bits}`; see docs/trace/logs.md. */
#pragma once

#include "base/error.h"
#include "base/text.h"

/* Whether the pattern is well formed. */
bool st_log_pattern_check(const char *pattern, struct st_error *err);

/* Whether some line of `head` matches it. */
bool st_log_pattern_matches(const char *pattern, struct st_slice head);

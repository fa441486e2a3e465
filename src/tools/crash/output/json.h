/* Crashes as JSON. */
#pragma once

#include "io/json.h"
#include "tools/crash/model.h"

/* One object, with no newline. One with `repeats` and `period` stands for a deep recursion. */
void st_put_crash_json(struct st_buffer *out, const struct st_crash *crash);

/* For an input that gave no crash: the same keys, and an `error`. */
void st_put_failure_json(struct st_buffer *out, const char *input, const char *error);

/* Crashes as JSON. Each function writes one object, with no newline after it. */
#pragma once

#include "base/buffer.h"
#include "tools/crash/model.h"

/* With `folds`, an object with `repeats` and `period` stands for the frames of a deep recursion. */
void st_put_crash_json(struct st_buffer *out, const struct st_crash *crash, bool folds);

/* For an input that gave no crash: the same keys, and an `error`. */
void st_put_failure_json(struct st_buffer *out, const char *input, const char *error);

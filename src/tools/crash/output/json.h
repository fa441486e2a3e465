/* Crashes as JSON. */
#pragma once

#include "io/json.h"
#include "tools/crash/model.h"

/* One object, with no newline. One with `repeats` and `period` stands for a deep recursion. */
void st_put_crash_json(struct st_buffer *out, const struct st_crash *crash);

/* These add to an open object: `arguments` and `locals`, and `waits_for`; each if it is known. */
void st_json_variable_keys(struct st_json *json, const struct st_crash *crash,
                           const struct st_crash_frame *frame);
void st_json_wait_key(struct st_json *json, const struct st_crash_wait *wait);

/* For an input that gave no crash: the same keys, and an `error`. */
void st_put_failure_json(struct st_buffer *out, const char *input, const char *error);

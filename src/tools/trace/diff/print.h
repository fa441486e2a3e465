/* The result of comparing two logs, for people and as JSON. */
#pragma once

#include "tools/trace/diff/compare.h"

void st_put_diff_text(struct st_buffer *out, const struct st_diff_result *result,
                      struct st_trace_program *program);
void st_put_diff_json(struct st_buffer *out, const struct st_diff_result *result,
                      struct st_trace_program *program);

/* The call tracker's stack, written out. */
#pragma once

#include "tools/trace/lib/calls/tracker.h"
#include "tools/trace/lib/listing.h"

/* The stack of a hart that is at `pc`: a line for each frame, inlined ones too, under a heading. */
void st_put_stack(struct st_buffer *out, const struct st_trace_program *program,
                  const struct st_calls *calls, uint32_t hart, uint64_t pc);

/* The same as the key "stack". */
void st_json_stack(struct st_json *json, const struct st_trace_program *program,
                   const struct st_calls *calls, uint32_t hart, uint64_t pc);

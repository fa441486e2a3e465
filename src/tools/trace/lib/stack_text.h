/* The call tracker's stack, written out. */
#pragma once

#include "tools/trace/lib/calls/tracker.h"
#include "tools/trace/lib/listing.h"

/* The stack of a hart that is at `pc`: lines under a heading, or the JSON key "stack". */
void st_put_stack(struct st_buffer *out, struct st_trace_program *program,
                  const struct st_calls *calls, uint32_t hart, uint64_t pc,
                  enum st_listing_style style);

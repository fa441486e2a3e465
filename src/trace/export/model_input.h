/* Reading a trace for another tool's model of one core, which needs more than some logs have. */
#pragma once

#include "trace/calls/walk.h"

struct st_model_input {
    const struct st_call_walk *walk;
    uint32_t hart;
    bool has_started;
};

/* st_trace_next, but it refuses a second hart and missing bits, and warns of what else is missing.
 */
enum st_trace_status st_next_for_model(struct st_model_input *input, struct st_batch *batch,
                                       struct st_error *err);

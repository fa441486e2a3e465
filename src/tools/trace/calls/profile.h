/* Where a trace's instructions went, as a table or as stacks. */
#pragma once

#include "tools/trace/calls/walk.h"

enum st_call_profile_format {
    ST_CALL_PROFILE_TEXT,
    ST_CALL_PROFILE_JSON,
    ST_CALL_PROFILE_FOLDED,
    ST_CALL_PROFILE_SVG,
    ST_CALL_PROFILE_PPROF,
};

struct st_call_profile_options {
    enum st_call_profile_format format;
    size_t most_rows;   /* functions in the text and the JSON; 0 for all */
    bool weighs_cycles; /* to rank rows and to size stacks, and not instructions */
};

/* Once the trace is read: it fails if cycles are to be weighed, and there were none. */
bool st_check_profile_weight(const struct st_call_walk *walk,
                             const struct st_call_profile_options *options, struct st_error *err);

bool st_write_call_profile(const struct st_call_walk *walk,
                           const struct st_call_profile_options *options,
                           const struct st_output *output, struct st_error *err);

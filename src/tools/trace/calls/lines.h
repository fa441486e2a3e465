/* Where a trace's instructions and cycles went, by line of source. */
#pragma once

#include "tools/trace/calls/profile.h"

/* The format is text or JSON. */
bool st_write_line_profile(const struct st_call_walk *walk,
                           const struct st_call_profile_options *options,
                           const struct st_output *output, struct st_error *err);

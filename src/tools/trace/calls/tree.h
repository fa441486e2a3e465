/* The calls of a trace as an indented tree, or as JSON. */
#pragma once

#include "io/output.h"
#include "tools/trace/calls/walk.h"
#include "tools/trace/replay/call_values.h"

struct st_tree_options {
    bool is_json;
    uint32_t most_depth; /* below the chosen function if there is one, or else the root */

    /* If there are any, only these functions and what they call. Each is a name or an address. */
    const char *const *functions;
    size_t function_count;
    uint64_t nth; /* only this call of them, from 1; 0 for all */

    struct st_call_values *values; /* NULL for no arguments and results */
};

bool st_write_call_tree(const struct st_call_walk *walk, const struct st_tree_options *options,
                        const struct st_output *output, struct st_error *err);

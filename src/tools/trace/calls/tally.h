/* Calls and instructions by function, by caller and by stack. */
#pragma once

#include "tools/trace/calls/walk.h"

/* Stacks past these limits are charged to their outer part. The other counts have no limit. */
#define ST_MAX_TALLIED_DEPTH 256
#define ST_MAX_TALLIED_STACKS (1 << 18)

#define ST_NO_CALLER UINT32_MAX

struct st_tallied_function {
    struct st_call_function function;
    uint64_t calls; /* tail calls and traps too */
    uint64_t self;
    uint64_t total; /* under recursion, each instruction counts once */
};

struct st_tallied_edge {
    uint32_t caller; /* ST_NO_CALLER for the start of a stack */
    uint32_t callee;
    uint64_t calls;
    uint64_t total; /* a function's edges add up to its own */
};

/* Node 0 is the parent of all roots, and a node comes after its parent. */
struct st_tallied_node {
    uint32_t parent;
    uint32_t function;
    uint64_t self;
};

/* A zeroed one is empty. */
struct st_call_tally {
    ST_VEC(struct st_tallied_function) functions; /* some may never have run */
    ST_VEC(struct st_tallied_edge) edges;
    ST_VEC(struct st_tallied_node) nodes; /* only if they were asked for */
    uint64_t instructions;
};

bool st_tally_calls(struct st_call_tally *tally, const struct st_call_walk *walk, bool wants_stacks,
                    struct st_error *err);
void st_tally_free(struct st_call_tally *tally);

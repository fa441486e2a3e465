/* The main loop of `async trace`: when to take a snapshot, and when to end. */
#pragma once

#include "tools/async/tracing/request.h"
#include "tools/async/tracing/tracer.h"

/* A back end embeds this as its first member. */
struct st_trace_loop {
    const struct st_trace_request *request;
    struct st_tracer tracer;
    uint64_t started_ns; /* by st_event_clock_ns */

    /* Lets the target run for about this long at most, and delivers its hits to the tracer. */
    bool (*wait)(struct st_trace_loop *loop, unsigned most_ms, struct st_error *err);

    /* Fills an empty tree. The threads that wait at triggers go on afterwards. */
    bool (*snapshot)(struct st_trace_loop *loop, bool is_last, struct st_async_tree *tree,
                     struct st_error *err);

    /* Those two set these. */
    bool is_interrupted; /* by an ending signal */
    const char *ending;  /* why the target cannot go on, such as "exit"; or NULL */
};

/* Unless it fails, it ends with a snapshot. */
bool st_trace_loop_run(struct st_trace_loop *loop, struct st_error *err);

/* What `async trace` asks of a back end. */
#pragma once

#include "io/output.h"
#include "tools/async/tracing/log.h"
#include "tools/async/tracing/whitelist.h"
#include "tools/async/tree.h"

#define ST_MOST_TRACED_FILES 256
#define ST_MOST_AT_FUNCTIONS 64

struct st_trace_request {
    const char *files[ST_MOST_TRACED_FILES];
    size_t file_count;
    struct st_whitelist whitelist;
    const char *root;     /* or NULL */
    uint64_t blocking_ns; /* a poll that takes this long is flagged */
    bool wants_locals;

    /* Optional: after each wait, its lines are written to that output. */
    struct st_async_log *log;
    const struct st_output *log_output;

    /* When to take a snapshot, besides at the end; and when to end. Each may be 0. */
    const char *at_functions[ST_MOST_AT_FUNCTIONS];
    size_t at_count;
    uint64_t interval_ns;
    uint64_t duration_ns;
    uint64_t most_snapshots;

    /* Takes each snapshot, which lasts until it returns. Failing ends the trace. */
    bool (*take)(void *context, const struct st_async_tree *tree, struct st_error *err);
    void *context;
};

/*
 * Snapshots and traces of a machine behind a GDB stub, which we run ourselves.
 *
 * The machine runs on afterwards, unless it was still at reset and we have not started it.
 */
#pragma once

#include "symbolize/symbolizer.h"
#include "tools/async/session.h"
#include "tools/async/tracing/request.h"

struct st_remote {
    const char *address; /* HOST:PORT, or a Unix socket */
    uint64_t timeout_ns; /* for each answer; 0 for the usual one */
    struct st_session_program programs[ST_SESSION_MAX_PROGRAMS];
    size_t program_count;

    /* Set with a failure that came after a snapshot, which is then worth keeping. */
    bool has_result;
};

/* Takes one snapshot. Of the request it uses only `wants_locals` and `take`. */
bool st_remote_snapshot(struct symtrail *symbolizer, const struct st_trace_request *request,
                        struct st_remote *remote, struct st_error *err);

/* Ends with a snapshot, also on a signal or when the stub fails. It blocks those signals. */
bool st_remote_trace(struct symtrail *symbolizer, const struct st_trace_request *request,
                     struct st_remote *remote, struct st_error *err);

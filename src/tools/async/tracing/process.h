/* Tracing a process of this machine until it ends, the request says so, or a signal does. */
#pragma once

#include "io/output.h"
#include "symbolize/symbolizer.h"
#include "tools/async/tracing/request.h"

struct st_traced_process {
    char *const *command; /* or NULL, for the running process `pid` */
    uint32_t pid;
    bool diverts_output; /* the command's standard output goes to standard error */
    size_t ring_size;    /* for events, in bytes: a power of two */
    bool wants_wakes;
    bool times_all;                   /* no function is throttled; see throttle.h */
    const struct st_output *timeline; /* optional; the caller finishes it */

    int status; /* set to how the command has ended, as waitpid has it; or -1 */
};

/* It blocks the signals that end it, for good. The process is never ended, except by the terminal.
 */
bool st_trace_process(struct symtrail *symbolizer, const struct st_trace_request *request,
                      struct st_traced_process *process, struct st_error *err);

/* The files of a local process that are traced, each with its plan. */
#pragma once

#include "symbolize/symbolizer.h"
#include "tools/async/tracing/request.h"
#include "tools/async/tracing/uprobes.h"

/* Zero it. The arrays are parallel. */
struct st_traced_programs {
    size_t count;
    struct st_cached *entries[ST_MOST_TRACED_FILES];
    struct st_functions *functions[ST_MOST_TRACED_FILES];
    struct st_probed_file files[ST_MOST_TRACED_FILES];
};

/*
 * Opens the request's files; with none, the program of `command`, or if that is NULL the one of
 * process `pid`. Close them also if it fails.
 */
bool st_traced_programs_open(struct st_traced_programs *programs, struct symtrail *symbolizer,
                             const struct st_trace_request *request, const char *command,
                             uint32_t pid, struct st_error *err);
void st_traced_programs_close(struct st_traced_programs *programs);

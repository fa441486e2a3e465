/* Which files of a local process are traced, and what in them. */
#pragma once

#include "tools/async/tracing/request.h"
#include "tools/async/tracing/tracer.h"

/*
 * Begins a run of an empty tracer, with its plans and triggers. The programs are the request's
 * files; with none, that of `command`, or if that is NULL the one of process `pid`.
 */
bool st_prepare_process_trace(struct st_tracer *tracer, const struct st_trace_request *request,
                              const char *command, uint32_t pid, struct st_error *err);

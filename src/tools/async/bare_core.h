/* Snapshots from the core of a machine with no operating system, as GDB's `gcore` writes it. */
#pragma once

#include "target/target.h"
#include "tools/async/tracing/request.h"

/* `exe` is the firmware, or NULL. Of the request it uses only `wants_locals` and `take`. */
bool st_bare_core_snapshot(struct symtrail *symbolizer, struct st_target *core, const char *exe,
                           const struct st_trace_request *request, struct st_error *err);

/* Private to tools/crash/asys/: what asys makes of a core, by way of GDB. */
#pragma once

#include "base/buffer.h"
#include "tools/crash/asys/analyze.h"

/* Writes a core as a stackcore file, and gives the core's pid. */
bool st_asys_write_core(struct symtrail *symbolizer, const struct st_analyze_request *request,
                        struct st_buffer *out, uint64_t *pid, struct st_error *err);

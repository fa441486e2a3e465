/* A trace in the formats of other tools. Each writer streams, and reads the trace to its end. */
#pragma once

#include "tools/trace/calls/walk.h"

/* Calls as slices, a track for each stack. A nanosecond stands for an instruction. */
bool st_export_perfetto(const struct st_call_walk *walk, const struct st_output *output,
                        struct st_error *err);

/* These two need a reader that was opened with wants_accesses. */
bool st_export_champsim(const struct st_call_walk *walk, const struct st_output *output,
                        struct st_error *err);
bool st_export_dinero(const struct st_call_walk *walk, const struct st_output *output,
                      struct st_error *err);

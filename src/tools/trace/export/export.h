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

/* What those two share: another tool's model of one core needs more than some logs have. */

/* Adds a batch to the buffer, which it may spill. */
typedef bool st_batch_writer(void *writer, const struct st_batch *batch,
                             const struct st_output *output, struct st_error *err);

/*
 * Writes each batch, and at the end the rest of `out`. It refuses a second hart and missing bits,
 * and warns of what else is missing.
 */
bool st_write_for_model(const struct st_call_walk *walk, st_batch_writer *write, void *writer,
                        struct st_buffer *out, const struct st_output *output,
                        struct st_error *err);

/* Reading a trace for another tool's model of one core, which needs more than some logs have. */
#pragma once

#include "tools/trace/calls/walk.h"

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

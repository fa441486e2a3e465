/*
 * Turning the plugin's events into a trace file. Lack of memory is an error here and does not end
 * the process, since QEMU has the terminal in raw mode until the recorder restores it.
 */
#pragma once

#include "tools/trace/lib/file/writer.h"
#include "tools/trace/record/protocol.h"

struct st_collector;

/* `limit` counts instructions. The memory and the writer outlive it. NULL when memory is out. */
struct st_collector *st_collector_new(struct st_shared *shared, struct st_trace_writer *writer,
                                      unsigned xlen, uint64_t limit);
void st_collector_free(struct st_collector *collector);

/* Takes the next buffer that was handed over. False if there is none, or after a failure. */
bool st_collector_take(struct st_collector *collector);

/* Whether it takes no more: the limit is reached, or it or the writer has failed. */
bool st_collector_has_stopped(const struct st_collector *collector);

/*
 * Once QEMU has ended: takes all that is left, the buffers that were being filled too, and counts
 * the instructions. False if it has failed. The writer tells of its own failure.
 */
bool st_collector_finish(struct st_collector *collector, uint64_t *count, struct st_error *err);

/* Private to trace/logs: joining events into blocks and batches. */
#pragma once

#include "tools/trace/batch_store.h"
#include "tools/trace/format.h"
#include "tools/trace/logs/events.h"

#define ST_LONGEST_BUILT_BLOCK 256

/* Zero it, and set `source`. */
struct st_batch_builder {
    struct st_trace_source *source;

    /* The batch so far. `count` leaves the open block out. */
    struct st_batch_store store;
    uint32_t count;
    uint32_t hart;
    bool has_trap;
    struct st_trap trap;
    struct st_timing timing; /* the last that was told, which holds until the next */

    /* The open block. */
    uint64_t pc;
    uint64_t next_pc;
    uint32_t length;
    uint32_t bits[ST_LONGEST_BUILT_BLOCK];
    size_t first_access;

    uint32_t recent[4096]; /* by the hash of a pc: the block that last began there */
};

/* Takes the events before `end`, or fewer. Returns whether that made a batch whole. */
bool st_batch_builder_take(struct st_batch_builder *builder, struct st_log_events *events,
                           size_t end);

/* Hands out the batch so far, which lasts until st_batch_builder_restart. */
void st_batch_builder_yield(struct st_batch_builder *builder, struct st_batch *batch);
void st_batch_builder_restart(struct st_batch_builder *builder);

/* Batches that outlast their source's: cut down, or copied into a queue. */
#pragma once

#include "base/must.h"
#include "tools/trace/lib/batch.h"

/* st_code_block for the commands, which stop when memory is out. */
ST_INLINE uint32_t st_must_add_block(struct st_code *code, uint64_t pc, const uint32_t *bits,
                                     uint32_t count)
{
    uint32_t block = st_code_block(code, pc, bits, count);
    st_must(block != ST_NO_BLOCK);
    return block;
}

/* It holds what batches point at. A zeroed one is empty. */
struct st_batch_store {
    st_u32s blocks;
    ST_VEC(struct st_access) accesses;
    ST_VEC(struct st_write) writes;
    ST_VEC(struct st_timing) timings;
};

void st_batch_store_clear(struct st_batch_store *store);
void st_batch_store_free(struct st_batch_store *store);

/* Points the batch at all that the store holds. */
void st_batch_store_lend(const struct st_batch_store *store, struct st_batch *batch);

/*
 * Keeps the positions from `first` up to `end`. A block that is split becomes a new one in `code`,
 * which is the batch's own. The trap stays if the last instruction does.
 */
void st_batch_slice(struct st_batch *batch, uint32_t first, uint32_t end, struct st_code *code,
                    struct st_batch_store *store);

/* A zeroed one is empty. */
struct st_batch_queue {
    ST_VEC(struct st_batch) batches; /* their pointers are valid only after st_batch_queue_link */
    ST_VEC(struct st_trap) traps;    /* by batch */
    struct st_batch_store store;
    uint64_t dropped_writes; /* how many have left the store's front */
};

void st_batch_queue_add(struct st_batch_queue *queue, const struct st_batch *batch);

/* Points the batches at their copies, until the queue next changes. */
void st_batch_queue_link(struct st_batch_queue *queue);

/* Forgets the oldest `count` batches. */
void st_batch_queue_drop(struct st_batch_queue *queue, size_t count);
void st_batch_queue_free(struct st_batch_queue *queue);

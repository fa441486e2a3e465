/* Cutting a batch down to some of its instructions. */
#pragma once

#include "tools/trace/lib/batch.h"

/* It holds what a batch that was cut points at. A zeroed one is empty. */
struct st_batch_store {
    st_u32s blocks;
    ST_VEC(struct st_access) accesses;
    ST_VEC(struct st_write) writes;
};

void st_batch_store_clear(struct st_batch_store *store);
void st_batch_store_free(struct st_batch_store *store);

/* Points the batch at all that the store holds. */
void st_batch_store_lend(const struct st_batch_store *store, struct st_batch *batch);

/*
 * Keeps the positions from `first` up to `end`. A block that is split becomes a new one in `code`,
 * which is the batch's own. The trap stays if the last instruction does. False when memory is out.
 */
bool st_batch_slice(struct st_batch *batch, uint32_t first, uint32_t end, struct st_code *code,
                    struct st_batch_store *store);

/*
 * The stack pointer of a trace that has addresses and no registers.
 *
 * An access relative to sp gives its value, and `addi sp, sp, N` carries that on, forwards and
 * back.
 */
#pragma once

#include "tools/trace/batch_store.h"

struct st_sp_finder;

struct st_sp_finder *st_sp_finder_new(unsigned xlen);
void st_sp_finder_free(struct st_sp_finder *finder);

/*
 * Appends to the queue's writes one for each block that changes sp, where 0 stands for a value that
 * is unknown. It also fills in earlier ones that were unknown.
 */
void st_sp_find(struct st_sp_finder *finder, const struct st_batch *batch,
                struct st_batch_queue *out);

/*
 * The stack pointer of a trace that has addresses and no registers.
 *
 * An access relative to sp gives its value, and `addi sp, sp, N` carries that on, forwards and
 * back.
 */
#pragma once

#include "tools/trace/lib/batch.h"

/* Writes to sp, where 0 stands for a value that is unknown. */
struct st_sp_writes {
    ST_VEC(struct st_write) list;
    uint64_t dropped; /* how many have been taken off the front */
};

struct st_sp_finder;

/* NULL when memory is out. */
struct st_sp_finder *st_sp_finder_new(unsigned xlen);
void st_sp_finder_free(struct st_sp_finder *finder);

/*
 * Appends a write for each block that changes sp, and fills in earlier ones that were unknown.
 * False when memory is out.
 */
bool st_sp_find(struct st_sp_finder *finder, const struct st_batch *batch,
                struct st_sp_writes *out);

/*
 * The code that a trace has run so far, numbered densely.
 *
 * A trace is a list of block numbers, so most work is done once per block and kept in an array by
 * number. Numbers last; the arrays may move whenever a block is added. Not thread-safe.
 */
#pragma once

#include "base/map.h"
#include "base/vec.h"

#define ST_NO_BLOCK UINT32_MAX

/* One instruction of one block. Blocks may overlap, so several steps can have one pc. */
struct st_step {
    uint64_t pc;
    uint32_t bits; /* the upper half is 0 if it is compressed; all is 0 if the trace lacks them */
    uint32_t block;
};

/* Instructions at rising, adjacent addresses that ran in a row. Only the last may jump or trap. */
struct st_block {
    uint32_t first_step;
    uint32_t count; /* at least 1 */
};

/* A zeroed one is empty. */
struct st_code {
    ST_VEC(struct st_step) steps;
    ST_VEC(struct st_block) blocks;
    struct st_map numbers; /* private */
};

/* Finds or adds the block of these instructions. ST_NO_BLOCK when memory is out. */
uint32_t st_code_block(struct st_code *code, uint64_t pc, const uint32_t *bits, uint32_t count);
void st_code_free(struct st_code *code);

ST_INLINE const struct st_step *st_block_first(const struct st_code *code, uint32_t block)
{
    return &code->steps.items[code->blocks.items[block].first_step];
}

ST_INLINE const struct st_step *st_block_last(const struct st_code *code, uint32_t block)
{
    return st_block_first(code, block) + code->blocks.items[block].count - 1;
}

/* Whether a block has just these instructions. */
ST_INLINE bool st_block_is(const struct st_code *code, uint32_t block, uint64_t pc,
                           const uint32_t *bits, uint32_t count)
{
    const struct st_step *steps = st_block_first(code, block);
    bool same = code->blocks.items[block].count == count && steps->pc == pc;
    for (uint32_t i = 0; same && i < count; i++) {
        same = steps[i].bits == bits[i];
    }
    return same;
}

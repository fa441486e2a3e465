#include "tools/trace/lib/code.h"

#include "arch/riscv/size.h"

static uint64_t hash_block(uint64_t pc, const uint32_t *bits, uint32_t count)
{
    uint64_t hash = pc;
    for (uint32_t i = 0; i < count; i++) {
        hash = (hash ^ hash >> 29) * 0xbf58476d1ce4e5b9ULL + bits[i];
    }
    return hash;
}

uint32_t st_code_block(struct st_code *code, uint64_t pc, const uint32_t *bits, uint32_t count)
{
    uint64_t key = hash_block(pc, bits, count);
    for (uint64_t found; (found = st_map_get(&code->numbers, key)); key++) {
        if (st_block_is(code, (uint32_t)(found - 1), pc, bits, count)) {
            return (uint32_t)(found - 1);
        }
    }

    uint32_t block = (uint32_t)code->blocks.count;
    if (code->steps.count + count >= ST_NO_BLOCK || !st_vec_reserve(&code->steps, count) ||
        !st_vec_reserve(&code->blocks, 1) || !st_map_put(&code->numbers, key, block + 1ULL)) {
        return ST_NO_BLOCK;
    }
    code->blocks.items[code->blocks.count++] =
        (struct st_block){(uint32_t)code->steps.count, count};
    for (uint32_t i = 0; i < count; i++) {
        code->steps.items[code->steps.count++] = (struct st_step){pc, bits[i], block};
        pc += st_rv_size(bits[i]);
    }
    return block;
}

void st_code_free(struct st_code *code)
{
    st_vec_free(&code->steps);
    st_vec_free(&code->blocks);
    st_map_free(&code->numbers);
}

#include "arch/riscv/compress.h"

#include "arch/riscv/opcodes.h"

static void fill(struct st_map *encodings, unsigned xlen)
{
    bool ok = true;
    for (uint32_t bits = 1; ok && bits <= UINT16_MAX; bits++) {
        if (st_rv_size(bits) == 2) {
            struct st_rv_expansion form = st_rv_expand(bits, xlen);
            ok = !form.name ||
                 st_map_put(encodings, form.full, st_map_get(encodings, form.full) << 16 | bits);
        }
    }
}

uint32_t st_rv_compress(struct st_rv_compressor *compressor, uint32_t full, struct st_slice name,
                        unsigned xlen)
{
    if (compressor->encodings.count == 0) {
        fill(&compressor->encodings, xlen);
    }
    uint64_t left = st_map_get(&compressor->encodings, full);
    while (left > UINT16_MAX && !st_slice_is(name, st_rv_expand((uint16_t)left, xlen).name)) {
        left >>= 16;
    }
    return (uint16_t)left;
}

void st_rv_compressor_free(struct st_rv_compressor *compressor)
{
    st_map_free(&compressor->encodings);
}

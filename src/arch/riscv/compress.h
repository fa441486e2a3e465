/* From the 32-bit form of a compressed instruction back to its 16 bits. */
#pragma once

#include "base/map.h"

/* A zeroed one is ready. It fills on first use, for one XLEN. Not thread-safe. */
struct st_rv_compressor {
    struct st_map encodings; /* by the full form: each of them, in 16 bits */
};

/* `name` tells c.addi from c.addi16sp and the like. 0 if there is none, or memory is out. */
uint32_t st_rv_compress(struct st_rv_compressor *compressor, uint32_t full, struct st_slice name,
                        unsigned xlen);

void st_rv_compressor_free(struct st_rv_compressor *compressor);

/* Private to riscv/: the tables of instructions. */
#pragma once

#include "arch/riscv/decode.h"
#include "arch/riscv/encoding.h"
#include "base/buffer.h"

/*
 * In `operands`, these letters stand for fields of the 32-bit form. Other characters are text.
 *
 *   d s t     rd, rs1, rs2           D S T R   the same and rs3, floating-point
 *   i         I-type immediate       o         S-type immediate
 *   b j       branch, jump target    u         upper immediate
 *   h         shift amount           c z       CSR, and the immediate in rs1's place
 *   p q       a fence's two sets     m M       rounding mode; M for an exact conversion
 */
struct st_rv_opcode {
    const char *name;
    const char *operands;
    uint32_t match;
    uint32_t mask;
    uint8_t only_xlen; /* 0 for both */
    uint8_t kind;      /* an enum st_rv_flow, or the flags below */
    uint8_t access_size;
};

enum {
    ST_RV_FLOW_MASK = 0x0f,
    ST_RV_LOADS = 0x10,
    ST_RV_STORES = 0x20,
};

ST_INLINE uint32_t st_rv_field(uint32_t bits, unsigned low, unsigned width)
{
    return bits >> low & ((1U << width) - 1);
}

/* The row of a 32-bit instruction, or NULL. */
const struct st_rv_opcode *st_rv_find_opcode(uint32_t bits, unsigned xlen);

struct st_rv_expansion {
    const char *name;     /* "c.li"; NULL if the encoding is reserved */
    const char *operands; /* as above, of `full` */
    uint32_t full;
};

struct st_rv_expansion st_rv_expand(uint32_t bits, unsigned xlen);

/* An instruction's text, while it is written. */
struct st_rv_text {
    struct st_buffer *out;
    size_t start;
    bool is_exact;
    unsigned xlen;
};

/* The blanks between the name and the operands. */
void st_rv_put_gap(const struct st_rv_text *text);

/* For the major opcodes of vector operations, loads and stores. False if it is none of them. */
bool st_rv_put_vector(struct st_rv_text *text, uint32_t bits);

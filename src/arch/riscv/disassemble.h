/* RISC-V instructions as text. Safe from any thread. */
#pragma once

#include "base/buffer.h"

enum st_rv_style {
    ST_RV_READABLE, /* `ret`, `li`, no `c.`, absolute targets, operands in a column */
    ST_RV_EXACT,    /* as `llvm-mc -M no-aliases` has it, with one space after the name */
};

/* Plain ASCII with no quote or backslash. Bits that we do not know give `.insn 0x...`. */
void st_rv_disassemble(struct st_buffer *out, uint32_t bits, uint64_t pc, unsigned xlen,
                       enum st_rv_style style);

/* The same for Zcmp and Zcmt, which take the encodings of c.fsdsp. False if the bits are others. */
bool st_rv_disassemble_zcm(struct st_buffer *out, uint32_t bits, unsigned xlen);

/* Private to unwind/: RISC-V instructions, as far as they bear on a function's frame. */
#pragma once

#include "riscv/decode.h"

enum st_rv_action {
    ST_DO_WRITE,         /* rd gets a value that we do not follow; rd is 0 if there is none */
    ST_DO_ADD,           /* rd = rs1 + rs2 + immediate */
    ST_DO_SUBTRACT,      /* rd = rs1 - rs2 */
    ST_DO_ADD_PC,        /* rd = pc + immediate */
    ST_DO_LOAD,          /* rd = the word at rs1 + immediate */
    ST_DO_STORE,         /* the word at rs1 + immediate = rs2 */
    ST_DO_BRANCH,        /* perhaps to pc + immediate */
    ST_DO_JUMP,          /* to pc + immediate, linking rd */
    ST_DO_JUMP_REGISTER, /* to rs1 + immediate, linking rd */
    ST_DO_TRAP,
};

/* All registers are integer ones. */
struct st_rv_effect {
    enum st_rv_action action;
    uint32_t rd;
    uint32_t rs1;
    uint32_t rs2;
    int64_t immediate;
};

struct st_rv_effect st_rv_effect_of(uint32_t bits, unsigned xlen);

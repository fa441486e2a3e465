/* Private to unwind/: RV64GC instructions, as far as they bear on a function's frame. */
#pragma once

#include "riscv/size.h"

enum {
    ST_RV_ZERO,
    ST_RV_RA,
    ST_RV_SP,
    ST_RV_T0 = 5,
    ST_RV_S0 = 8,
    ST_RV_A0 = 10,
};

enum st_rv_action {
    ST_RV_WRITE,         /* rd gets a value that we do not follow; rd is 0 if there is none */
    ST_RV_ADD,           /* rd = rs1 + rs2 + immediate */
    ST_RV_SUBTRACT,      /* rd = rs1 - rs2 */
    ST_RV_ADD_PC,        /* rd = pc + immediate */
    ST_RV_LOAD,          /* rd = the word at rs1 + immediate */
    ST_RV_STORE,         /* the word at rs1 + immediate = rs2 */
    ST_RV_BRANCH,        /* perhaps to pc + immediate */
    ST_RV_JUMP,          /* to pc + immediate, linking rd */
    ST_RV_JUMP_REGISTER, /* to rs1 + immediate, linking rd */
    ST_RV_TRAP,
};

struct st_rv_instruction {
    enum st_rv_action action;
    uint32_t rd;
    uint32_t rs1;
    uint32_t rs2;
    int64_t immediate;
};

struct st_rv_instruction st_rv_decode(uint32_t bits);

#include "unwind/riscv_decode.h"

#include <string.h>

/* Major opcodes. */
enum {
    LOAD_FP = 0x07,
    STORE_FP = 0x27,
    FUSED_FIRST = 0x43,
    FUSED_LAST = 0x4f,
    OP_FP = 0x53,
    OP_V = 0x57,
};

/* The constants that size a frame fit in 32 bits, so addiw counts as an addition. */
static const struct {
    const char *name;
    enum st_rv_action action;
} followed[] = {
    {"addi", ST_DO_ADD}, {"addiw", ST_DO_ADD},    {"add", ST_DO_ADD},
    {"lui", ST_DO_ADD},  {"sub", ST_DO_SUBTRACT}, {"auipc", ST_DO_ADD_PC},
};

/* For an extension that the decoder lacks, such as vectors or half precision. */
static bool may_write_integer(uint32_t bits)
{
    uint32_t function = bits >> 12 & 7;
    switch (bits & 0x7f) {
    case LOAD_FP:
    case STORE_FP:
    case FUSED_FIRST ... FUSED_LAST:
        return false;
    case OP_FP: /* comparisons, conversions to integers, and moves */
        return bits >> 27 == 0x14 || bits >> 27 == 0x18 || bits >> 27 == 0x1c;
    case OP_V: /* vsetvl, and the moves to a scalar */
        return function == 7 || (function == 2 && bits >> 26 == 0x10);
    default:
        return st_rv_size(bits) == 4;
    }
}

static enum st_rv_action action_of(const struct st_rv_instruction *op, unsigned xlen)
{
    switch (op->flow) {
    case ST_RV_BRANCH:
        return ST_DO_BRANCH;
    case ST_RV_JUMP:
        return ST_DO_JUMP;
    case ST_RV_JUMP_REGISTER:
        return ST_DO_JUMP_REGISTER;
    case ST_RV_TRAP:
    case ST_RV_TRAP_RETURN:
        return ST_DO_TRAP;
    default:
        break;
    }
    if (strcmp(op->name, xlen == 32 ? "lw" : "ld") == 0) {
        return ST_DO_LOAD;
    }
    if (strcmp(op->name, xlen == 32 ? "sw" : "sd") == 0) {
        return ST_DO_STORE;
    }
    for (size_t i = 0; i < ST_COUNT(followed); i++) {
        if (strcmp(op->name, followed[i].name) == 0) {
            return followed[i].action;
        }
    }
    return ST_DO_WRITE;
}

static uint32_t integer(uint32_t reg)
{
    return reg < ST_RV_FIRST_FLOAT ? reg : ST_RV_ZERO;
}

struct st_rv_effect st_rv_effect_of(uint32_t bits, unsigned xlen)
{
    struct st_rv_instruction op = st_rv_decode(bits, xlen);
    if (!op.name) {
        return (struct st_rv_effect){ST_DO_WRITE, may_write_integer(bits) ? bits >> 7 & 31 : 0};
    }
    if (strcmp(op.name, "ecall") == 0) {
        return (struct st_rv_effect){ST_DO_WRITE, ST_RV_A0};
    }
    return (struct st_rv_effect){action_of(&op, xlen), integer(op.rd), integer(op.rs1),
                                 integer(op.rs2), op.immediate};
}

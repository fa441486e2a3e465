#include <string.h>

#include "arch/effects.h"
#include "arch/riscv/decode.h"
#include "arch/riscv/encoding.h"

/* More major opcodes. */
enum {
    FUSED_FIRST = 0x43,
    FUSED_LAST = 0x4f,
    OP_FP = 0x53,
};

/* The constants that size a frame fit in 32 bits, so addiw counts as an addition. */
static const struct {
    const char *name;
    enum st_action action;
} followed[] = {
    {"addi", ST_DO_ADD}, {"addiw", ST_DO_ADD},    {"add", ST_DO_ADD},
    {"lui", ST_DO_ADD},  {"sub", ST_DO_SUBTRACT}, {"auipc", ST_DO_POINT},
};

/* For an extension that the decoder lacks, such as vectors or quad precision. */
static bool may_write_integer(uint32_t bits)
{
    uint32_t function = bits >> 12 & 7;
    switch (st_rv_major(bits)) {
    case ST_RV_MAJOR_LOAD_FP:
    case ST_RV_MAJOR_STORE_FP:
    case FUSED_FIRST ... FUSED_LAST:
        return false;
    case OP_FP: /* comparisons, conversions to integers, and moves */
        return bits >> 27 == 0x14 || bits >> 27 == 0x18 || bits >> 27 == 0x1c;
    case ST_RV_MAJOR_VECTOR: /* vsetvl, and the moves to a scalar */
        return function == 7 || (function == 2 && bits >> 26 == 0x10);
    default:
        return st_rv_size(bits) == 4;
    }
}

static enum st_action action_of(const struct st_rv_instruction *op, unsigned xlen)
{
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
    return ST_DO_FORGET;
}

static uint8_t integer(unsigned reg)
{
    return reg != ST_RV_ZERO && reg < ST_RV_FIRST_FLOAT ? (uint8_t)reg : ST_ZERO_REGISTER;
}

/* A call that links by t0, as -msave-restore makes, changes the caller's frame. */
static enum st_control control_of(const struct st_rv_instruction *op)
{
    switch (op->flow) {
    case ST_RV_BRANCH:
        return ST_CONTROL_BRANCH;
    case ST_RV_JUMP:
    case ST_RV_JUMP_REGISTER:
        if (op->rd != ST_RV_ZERO) {
            return op->rd == ST_RV_RA ? ST_CONTROL_CALL : ST_CONTROL_TRAP;
        }
        return op->rs1 == ST_RV_RA ? ST_CONTROL_RETURN : ST_CONTROL_JUMP;
    default:
        return strcmp(op->name, "ecall") == 0 ? ST_CONTROL_SYSTEM_CALL : ST_CONTROL_TRAP;
    }
}

static bool describe(struct st_cursor *in, uint64_t pc, unsigned xlen, struct st_effects *out)
{
    uint32_t bits = st_read_u16(in);
    bits |= st_rv_size(bits) == 4 ? (uint32_t)st_read_u16(in) << 16 : 0;
    struct st_rv_instruction op = st_rv_decode(bits, xlen);
    out->size = (uint8_t)st_rv_size(bits);
    if (!op.name) {
        st_add_forget(out, integer(may_write_integer(bits) ? bits >> 7 & 31 : ST_RV_ZERO));
    } else if (op.flow != ST_RV_NEXT) {
        bool is_indirect = op.flow == ST_RV_JUMP_REGISTER;
        out->control = (uint8_t)control_of(&op);
        out->via = is_indirect ? integer(op.rs1) : ST_ZERO_REGISTER;
        out->target = is_indirect ? (uint64_t)op.immediate : st_rv_target(&op, pc, xlen);
    } else {
        enum st_action action = action_of(&op, xlen);
        st_add_effect(out, action, integer(op.rd), integer(op.rs1), integer(op.rs2),
                      action == ST_DO_POINT ? (int64_t)st_rv_target(&op, pc, xlen) : op.immediate);
        out->control = op.full == ST_RV_BITS_NOP ? ST_CONTROL_PADDING : ST_CONTROL_NEXT;
    }
    return !in->failed;
}

bool st_riscv32_effects(struct st_cursor *in, uint64_t pc, struct st_effects *out)
{
    return describe(in, pc, 32, out);
}

bool st_riscv64_effects(struct st_cursor *in, uint64_t pc, struct st_effects *out)
{
    return describe(in, pc, 64, out);
}

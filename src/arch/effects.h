/* For unwind/: an instruction of any machine, as far as it bears on a function's frame. */
#pragma once

#include "arch/thread.h"

/* What a decoder may look at: an instruction, and up to four that share its condition. */
#define ST_DECODER_REACH 18

/* One instruction may push or pop every register. */
#define ST_MAX_EFFECTS 18

/* Registers have their DWARF numbers. This extra one reads as 0, and ignores what is written. */
#define ST_ZERO_REGISTER ST_REGISTER_COUNT

enum st_action {
    ST_DO_ADD,      /* rd = rs1 + rs2 + immediate */
    ST_DO_SUBTRACT, /* rd = rs1 - rs2 */
    ST_DO_INSERT,   /* `rs2` bits of rd, from bit `rs1` up, = immediate */
    ST_DO_POINT,    /* rd = the address `immediate` */
    ST_DO_LOAD,     /* rd = the word at rs1 + immediate */
    ST_DO_STORE,    /* the word at rs1 + immediate = rs2 */
    ST_DO_FORGET,   /* rd gets a value that we do not follow */
};

struct st_effect {
    uint8_t action; /* an enum st_action */
    uint8_t rd;
    uint8_t rs1;
    uint8_t rs2;
    int64_t immediate;
};

enum st_control {
    ST_CONTROL_NEXT,
    ST_CONTROL_PADDING, /* it does nothing, and may stand between functions */
    ST_CONTROL_SYSTEM_CALL,
    ST_CONTROL_BRANCH, /* these three go to register `via` plus `target` */
    ST_CONTROL_CALL,
    ST_CONTROL_JUMP,
    ST_CONTROL_RETURN, /* it also pops `target` bytes of arguments */
    ST_CONTROL_TRAP,   /* or anything else that cannot be followed */
};

/* The effects happen in their order, and then control is passed on. */
struct st_effects {
    uint8_t size;
    uint8_t control; /* an enum st_control */
    uint8_t via;     /* ST_ZERO_REGISTER if `target` is an address */
    uint8_t count;
    uint8_t conditional_size; /* if a condition fails, this many bytes from its start are skipped */
    uint64_t target;
    struct st_effect items[ST_MAX_EFFECTS];
};

ST_INLINE void st_add_effect(struct st_effects *out, enum st_action action, unsigned rd,
                             unsigned rs1, unsigned rs2, int64_t immediate)
{
    out->items[out->count++] =
        (struct st_effect){(uint8_t)action, (uint8_t)rd, (uint8_t)rs1, (uint8_t)rs2, immediate};
}

ST_INLINE void st_add_sum(struct st_effects *out, unsigned rd, unsigned rs, int64_t immediate)
{
    st_add_effect(out, ST_DO_ADD, rd, rs, ST_ZERO_REGISTER, immediate);
}

ST_INLINE void st_add_load(struct st_effects *out, unsigned rd, unsigned base, int64_t offset)
{
    st_add_effect(out, ST_DO_LOAD, rd, base, ST_ZERO_REGISTER, offset);
}

ST_INLINE void st_add_store(struct st_effects *out, unsigned rs, unsigned base, int64_t offset)
{
    st_add_effect(out, ST_DO_STORE, ST_ZERO_REGISTER, base, rs, offset);
}

ST_INLINE void st_add_address(struct st_effects *out, unsigned rd, uint64_t address)
{
    st_add_effect(out, ST_DO_POINT, rd, ST_ZERO_REGISTER, ST_ZERO_REGISTER, (int64_t)address);
}

ST_INLINE void st_add_forget(struct st_effects *out, unsigned rd)
{
    st_add_effect(out, ST_DO_FORGET, rd, ST_ZERO_REGISTER, ST_ZERO_REGISTER, 0);
}

/*
 * For st_arch.decode: these read the instruction at `pc` into *out, which comes as one with no
 * effect. They return false if there is none. The pc and each target have their mode bit.
 */
bool st_x86_64_effects(struct st_cursor *in, uint64_t pc, struct st_effects *out);
bool st_i386_effects(struct st_cursor *in, uint64_t pc, struct st_effects *out);
bool st_aarch64_effects(struct st_cursor *in, uint64_t pc, struct st_effects *out);
bool st_riscv32_effects(struct st_cursor *in, uint64_t pc, struct st_effects *out);
bool st_riscv64_effects(struct st_cursor *in, uint64_t pc, struct st_effects *out);

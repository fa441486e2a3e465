/* What the decoders of the Arm (A32) and Thumb (T32) instruction sets share. */
#pragma once

#include "arch/arch.h"
#include "arch/effects.h"

enum {
    SP = 13,
    LR,
    PC,

    /* No registers of the machine. */
    TARGET = 17, /* where an indirect jump goes */
    SCRATCH,
};

#define WORD 4

/* A load or a store of one register, or of two. */
struct st_arm_access {
    bool loads;
    bool is_word;
    bool has_index; /* a register is added, and not `offset` */
    bool is_post_indexed;
    bool moves_base;
    unsigned base;
    int64_t offset;
};

ST_INLINE unsigned field(uint32_t bits, unsigned first, unsigned width)
{
    return bits >> first & ((1U << width) - 1);
}

ST_INLINE unsigned register_at(uint32_t bits, unsigned first)
{
    return field(bits, first, 4);
}

/* A field of 15 stands for no result here. */
ST_INLINE void forget_unless_pc(struct st_effects *out, unsigned rd)
{
    if (rd != PC) {
        st_add_forget(out, rd);
    }
}

/* To the address in a register. */
void st_arm_jump(struct st_effects *out, unsigned via);

/* rd = rn + constant. `pc_value` is what reading the pc gives. */
void st_arm_sum(struct st_effects *out, unsigned rd, unsigned rn, int64_t constant,
                uint64_t pc_value);

/* `rt2` is ST_ZERO_REGISTER for one register. */
void st_arm_transfer(struct st_effects *out, struct st_arm_access access, unsigned rt,
                     unsigned rt2);

/* LDM and STM, in the layout that both sets have; PUSH and POP are among them. */
void st_arm_transfer_many(struct st_effects *out, uint32_t bits);

/* Likewise, the instructions of coprocessors and floating point, and NEON's loads and stores. */
void st_arm_coprocessor(struct st_effects *out, uint32_t bits);
void st_arm_vector_access(struct st_effects *out, uint32_t bits);

/* Whether it matters to the frame if the instruction is skipped. */
bool st_arm_affects_frame(const struct st_effects *effects);

/* The constant of an Arm instruction that processes data. */
uint32_t st_a32_constant(uint32_t bits);

/* For st_arch.decode, in code that is known to be of one set. */
bool st_a32_effects(struct st_cursor *in, uint64_t pc, struct st_effects *out);
bool st_t32_effects(struct st_cursor *in, uint64_t pc, struct st_effects *out);

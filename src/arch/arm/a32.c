/* The Arm Architecture Reference Manual for ARMv7-A, chapter A5: the Arm instruction set. */
#include "arch/arm/effects.h"

#define ALWAYS 0xe
#define UNCONDITIONAL 0xf
#define LONGEST_RUN 4 /* of instructions with one condition */
#define PC_AHEAD 8

/* Of data processing. */
enum {
    SUB = 2,
    ADD = 4,
    MOV = 13,
    MVN = 15,
};

uint32_t st_a32_constant(uint32_t bits)
{
    unsigned rotation = 2 * field(bits, 8, 4);
    return field(bits, 0, 8) >> rotation | field(bits, 0, 8) << (-rotation & 31);
}

static void describe_data(uint32_t bits, uint64_t pc, struct st_effects *out)
{
    unsigned operation = field(bits, 21, 4);
    unsigned rd = register_at(bits, 12) == PC ? TARGET : register_at(bits, 12);
    unsigned rn = register_at(bits, 16);
    unsigned rm = register_at(bits, 0);
    bool has_constant = field(bits, 25, 1);
    bool has_plain_register = !has_constant && field(bits, 4, 8) == 0 && rm != PC;
    bool is_sum = operation == ADD || operation == SUB;
    int64_t constant = st_a32_constant(bits);
    if (operation >> 2 == 2) {
        return; /* comparisons */
    }

    if (has_constant && is_sum) {
        st_arm_sum(out, rd, rn, operation == ADD ? constant : -constant, pc + PC_AHEAD);
    } else if (has_constant && (operation == MOV || operation == MVN)) {
        st_add_sum(out, rd, ST_ZERO_REGISTER, (int32_t)(operation == MOV ? constant : ~constant));
    } else if (has_plain_register && operation == MOV) {
        st_add_sum(out, rd, rm, 0);
    } else if (has_plain_register && is_sum && rn != PC) {
        st_add_effect(out, operation == ADD ? ST_DO_ADD : ST_DO_SUBTRACT, rd, rn, rm, 0);
    } else {
        st_add_forget(out, rd);
    }
    if (rd == TARGET) {
        st_arm_jump(out, has_plain_register && operation == MOV ? rm : TARGET);
    }
}

static struct st_arm_access access_of(uint32_t bits, unsigned offset)
{
    return (struct st_arm_access){
        .loads = field(bits, 20, 1),
        .is_post_indexed = !field(bits, 24, 1),
        .moves_base = !field(bits, 24, 1) || field(bits, 21, 1),
        .base = register_at(bits, 16),
        .offset = field(bits, 23, 1) ? offset : -(int64_t)offset,
    };
}

static void describe_word_or_byte(uint32_t bits, struct st_effects *out)
{
    struct st_arm_access access = access_of(bits, field(bits, 0, 12));
    access.is_word = !field(bits, 22, 1);
    access.has_index = field(bits, 25, 1);
    st_arm_transfer(out, access, register_at(bits, 12), ST_ZERO_REGISTER);
}

/* Halves, signed bytes, and pairs of words. */
static void describe_other_access(uint32_t bits, struct st_effects *out)
{
    struct st_arm_access access = access_of(bits, field(bits, 8, 4) << 4 | field(bits, 0, 4));
    unsigned rt = register_at(bits, 12);
    bool is_pair = !access.loads && field(bits, 6, 1);
    access.loads |= is_pair && !field(bits, 5, 1);
    access.is_word = is_pair;
    access.has_index = !field(bits, 22, 1);
    st_arm_transfer(out, access, rt, is_pair ? rt | 1 : ST_ZERO_REGISTER);
}

/* These have their result where the others have their first operand. */
static void describe_product(uint32_t bits, bool is_long, struct st_effects *out)
{
    forget_unless_pc(out, register_at(bits, 16));
    forget_unless_pc(out, is_long ? register_at(bits, 12) : PC);
}

/* What has the encodings of comparisons that set no flags. */
static void describe_miscellaneous(uint32_t bits, struct st_effects *out)
{
    unsigned rd = register_at(bits, 12);
    unsigned constant = register_at(bits, 16) << 12 | field(bits, 0, 12);
    if (field(bits, 20, 8) == 0x30) { /* MOVW */
        st_add_sum(out, rd, ST_ZERO_REGISTER, constant);
    } else if (field(bits, 20, 8) == 0x34) { /* MOVT */
        st_add_effect(out, ST_DO_INSERT, rd, 16, 16, constant);
    } else if (field(bits, 25, 1)) { /* MSR, and hints */
        out->control = field(bits, 0, 28) == 0x0320f000 ? ST_CONTROL_PADDING : ST_CONTROL_NEXT;
    } else if (field(bits, 4, 24) == 0x12fff1) { /* BX */
        st_arm_jump(out, register_at(bits, 0));
    } else if (field(bits, 4, 24) == 0x12fff3) { /* BLX */
        out->control = ST_CONTROL_CALL;
        out->via = (uint8_t)register_at(bits, 0);
    } else if (field(bits, 4, 4) == 7) { /* BKPT, HVC and SMC */
        out->control = ST_CONTROL_TRAP;
    } else if (field(bits, 7, 1)) {
        describe_product(bits, field(bits, 21, 2) == 2, out);
    } else {
        forget_unless_pc(out, rd);
    }
}

static void describe_first_groups(uint32_t bits, uint64_t pc, struct st_effects *out)
{
    if ((bits & 0x02000090) != 0x90) {
        if ((bits & 0x01900000) == 0x01000000) {
            describe_miscellaneous(bits, out);
        } else {
            describe_data(bits, pc, out);
        }
    } else if (field(bits, 5, 2)) {
        describe_other_access(bits, out);
    } else if (field(bits, 24, 1)) { /* exclusive accesses */
        forget_unless_pc(out, register_at(bits, 12));
        forget_unless_pc(out, field(bits, 20, 3) == 3 ? register_at(bits, 12) | 1 : PC);
    } else {
        describe_product(bits, field(bits, 23, 1) || field(bits, 21, 2) == 2, out);
    }
}

static void describe_media(uint32_t bits, struct st_effects *out)
{
    if ((bits & 0x01f000f0) == 0x01f000f0) { /* UDF */
        out->control = ST_CONTROL_TRAP;
    } else if (field(bits, 23, 2) == 2 || field(bits, 20, 5) == 0x18) {
        describe_product(bits, field(bits, 20, 5) == 0x14, out);
    } else {
        forget_unless_pc(out, register_at(bits, 12));
    }
}

static void describe_branch(uint32_t bits, uint64_t pc, struct st_effects *out)
{
    out->target = pc + PC_AHEAD + (uint64_t)st_sign_extend(bits, 24) * 4;
    if (bits >> 28 == UNCONDITIONAL) { /* BLX, to Thumb code */
        out->target += field(bits, 24, 1) << 1 | 1;
        out->control = ST_CONTROL_CALL;
    } else if (field(bits, 24, 1)) {
        out->control = ST_CONTROL_CALL;
    } else {
        out->control = bits >> 28 == ALWAYS ? ST_CONTROL_JUMP : ST_CONTROL_BRANCH;
    }
}

static void describe(uint32_t bits, uint64_t pc, struct st_effects *out)
{
    unsigned group = field(bits, 25, 3);
    if (group == 5) {
        describe_branch(bits, pc, out);
    } else if (bits >> 24 == 0xf4 && !field(bits, 20, 1)) {
        st_arm_vector_access(out, bits);
    } else if (bits >> 28 == UNCONDITIONAL) {
        /* NEON, barriers and prefetches have no result here. No instruction begins with 0xff. */
        out->control = field(bits, 24, 4) == 0xf ? ST_CONTROL_TRAP : ST_CONTROL_NEXT;
    } else if (group < 2) {
        describe_first_groups(bits, pc, out);
    } else if (group == 3 && field(bits, 4, 1)) {
        describe_media(bits, out);
    } else if (group < 4) {
        describe_word_or_byte(bits, out);
    } else if (group == 4) {
        st_arm_transfer_many(out, bits);
    } else if (field(bits, 24, 4) == 0xf) {
        out->control = ST_CONTROL_SYSTEM_CALL;
    } else {
        st_arm_coprocessor(out, bits);
    }
}

/* An epilogue may take several instructions, which are all run or all skipped. */
static void make_conditional(struct st_cursor ahead, unsigned condition, struct st_effects *out)
{
    if (!st_arm_affects_frame(out)) {
        for (unsigned i = 0; i < out->count; i++) {
            out->items[i].action = ST_DO_FORGET;
        }
        return;
    }

    out->conditional_size = WORD;
    while (out->control == ST_CONTROL_NEXT && out->conditional_size < LONGEST_RUN * WORD &&
           st_read_u32(&ahead) >> 28 == condition && !ahead.failed) {
        out->conditional_size += WORD;
    }
}

bool st_a32_effects(struct st_cursor *in, uint64_t pc, struct st_effects *out)
{
    uint32_t bits = st_read_u32(in);
    out->size = WORD;

    /* No compiler makes an ANDEQ with so many zeros, but a literal pool is full of them. */
    if (in->failed || pc % WORD != 0 || bits >> 20 == 0) {
        return false;
    }
    describe(bits, pc, out);
    if (bits >> 28 < ALWAYS && out->control != ST_CONTROL_BRANCH) {
        make_conditional(*in, bits >> 28, out);
    }
    return true;
}

/* The Arm Architecture Reference Manual for ARMv7-A, chapter A6: the Thumb instruction set. */
#include "arch/arm/effects.h"

#define THUMB 1
#define FIRST_WIDE 0xe800 /* a first half from here on has a second */
#define PC_AHEAD 4

/* Of 32-bit data processing. */
enum {
    ORR = 2, /* with no first operand, MOV */
    ORN,
    ADD = 8,
    SUB = 13,
};

/* What ADR and BLX take for the pc. */
static uint64_t aligned_pc(uint64_t pc)
{
    return (pc + PC_AHEAD) & ~(uint64_t)3;
}

static void go_to(enum st_control control, uint64_t pc, int64_t distance, struct st_effects *out)
{
    out->control = (uint8_t)control;
    out->target = pc + PC_AHEAD + (uint64_t)distance;
}

static void describe_short_arithmetic(uint32_t bits, struct st_effects *out)
{
    unsigned rd = field(bits, 0, 3);
    unsigned rn = field(bits, 3, 3);
    int64_t third = field(bits, 6, 3);
    unsigned upper = field(bits, 8, 3);
    int64_t constant = field(bits, 0, 8);
    switch (bits >> 9) {
    case 0x0c:
    case 0x0d:
        st_add_effect(out, bits >> 9 == 0x0c ? ST_DO_ADD : ST_DO_SUBTRACT, rd, rn, (unsigned)third,
                      0);
        break;
    case 0x0e:
    case 0x0f:
        st_add_sum(out, rd, rn, bits >> 9 == 0x0e ? third : -third);
        break;
    case 0x10 ... 0x13: /* MOVS */
        st_add_sum(out, upper, ST_ZERO_REGISTER, constant);
        break;
    case 0x14 ... 0x17: /* CMP */
        break;
    case 0x18 ... 0x1f:
        st_add_sum(out, upper, upper, field(bits, 11, 1) ? -constant : constant);
        break;
    case 0x20 ... 0x21: /* all but TST, CMP and CMN have a result */
        forget_unless_pc(out, 0xd00 >> field(bits, 6, 4) & 1 ? PC : rd);
        break;
    default: /* shifts */
        st_add_forget(out, rd);
    }
}

/* ADD, CMP, MOV, BX and BLX, which take any register. */
static void describe_high_registers(uint32_t bits, uint64_t pc, struct st_effects *out)
{
    unsigned operation = field(bits, 8, 2);
    unsigned rd = field(bits, 7, 1) << 3 | field(bits, 0, 3);
    unsigned rm = register_at(bits, 3);
    if (operation == 3 && field(bits, 7, 1)) {
        out->control = ST_CONTROL_CALL;
        out->via = (uint8_t)rm;
    } else if (operation == 3 && rm == PC) { /* on to Arm code, as in a PLT */
        out->control = ST_CONTROL_JUMP;
        out->target = aligned_pc(pc);
    } else if (operation == 3 || (operation == 2 && rd == PC)) {
        st_arm_jump(out, rm);
    } else if (operation == 2) {
        st_arm_sum(out, rd, rm, 0, pc - THUMB + PC_AHEAD);
        out->control = rd == rm ? ST_CONTROL_PADDING : ST_CONTROL_NEXT;
    } else if (operation == 0 && rd == PC) {
        st_add_forget(out, TARGET);
        st_arm_jump(out, TARGET);
    } else if (operation == 0) {
        st_add_effect(out, rm == PC ? ST_DO_FORGET : ST_DO_ADD, rd, rd, rm, 0);
    }
}

static void describe_short_access(uint32_t bits, struct st_effects *out)
{
    unsigned group = bits >> 12;
    struct st_arm_access access = {
        .loads = group == 5 ? field(bits, 9, 3) >= 3 : field(bits, 11, 1),
        .is_word = group == 6 || group == 9,
        .base = group == 9 ? SP : field(bits, 3, 3),
        .offset = (int64_t)(group == 9 ? field(bits, 0, 8) : field(bits, 6, 5)) * WORD,
    };
    st_arm_transfer(out, access, field(bits, group == 9 ? 8 : 0, 3), ST_ZERO_REGISTER);
}

static void describe_short_miscellaneous(uint32_t bits, uint64_t pc, struct st_effects *out)
{
    int64_t size = (int64_t)field(bits, 0, 7) * WORD;
    switch (field(bits, 8, 4)) {
    case 0x0:
        st_add_sum(out, SP, SP, field(bits, 7, 1) ? -size : size);
        break;
    case 0x1: /* CBZ and CBNZ */
    case 0x3:
    case 0x9:
    case 0xb:
        go_to(ST_CONTROL_BRANCH, pc, field(bits, 9, 1) << 6 | field(bits, 3, 5) << 1, out);
        break;
    case 0x2: /* extensions and reversals */
    case 0xa:
        st_add_forget(out, field(bits, 0, 3));
        break;
    case 0x4 ... 0x5: /* PUSH is STMDB sp! */
        st_arm_transfer_many(out, 0xe92d0000 | field(bits, 8, 1) << LR | field(bits, 0, 8));
        break;
    case 0xc ... 0xd: /* POP is LDMIA sp! */
        st_arm_transfer_many(out, 0xe8bd0000 | field(bits, 8, 1) << PC | field(bits, 0, 8));
        break;
    case 0x6: /* CPS and SETEND */
    case 0xf: /* IT, and hints */
        out->control = bits == 0xbf00 ? ST_CONTROL_PADDING : ST_CONTROL_NEXT;
        break;
    default:
        out->control = ST_CONTROL_TRAP;
    }
}

static void describe_short(uint32_t bits, uint64_t pc, struct st_effects *out)
{
    unsigned upper = field(bits, 8, 3);
    switch (bits >> 8) {
    case 0x00 ... 0x43:
        describe_short_arithmetic(bits, out);
        break;
    case 0x44 ... 0x47:
        describe_high_registers(bits, pc, out);
        break;
    case 0x48 ... 0x4f: /* LDR, from a literal pool */
        st_add_forget(out, upper);
        break;
    case 0x50 ... 0x9f:
        describe_short_access(bits, out);
        break;
    case 0xa0 ... 0xaf: /* ADR, and ADD from sp */
        st_arm_sum(out, upper, field(bits, 11, 1) ? SP : PC, (int64_t)field(bits, 0, 8) * WORD,
                   aligned_pc(pc));
        break;
    case 0xb0 ... 0xbf:
        describe_short_miscellaneous(bits, pc, out);
        break;
    case 0xc0 ... 0xcf: /* STMIA and LDMIA */
        st_arm_transfer_many(out, 0xe8a00000 | field(bits, 11, 1) << 20 | upper << 16 |
                                      field(bits, 0, 8));
        break;
    case 0xd0 ... 0xdd:
        go_to(ST_CONTROL_BRANCH, pc, st_sign_extend(bits, 8) * 2, out);
        break;
    case 0xde ... 0xdf: /* UDF and SVC */
        out->control = bits == 0xdf00 ? ST_CONTROL_SYSTEM_CALL : ST_CONTROL_TRAP;
        break;
    default:
        go_to(ST_CONTROL_JUMP, pc, st_sign_extend(bits, 11) * 2, out);
    }
}

/* Below, the first half of an instruction is the upper one of `bits`. */

static void describe_pair_or_exclusive(uint32_t bits, struct st_effects *out)
{
    int64_t offset = (int64_t)field(bits, 0, 8) * WORD;
    struct st_arm_access access = {
        .loads = field(bits, 20, 1),
        .is_word = true,
        .is_post_indexed = !field(bits, 24, 1),
        .moves_base = field(bits, 21, 1),
        .base = register_at(bits, 16),
        .offset = field(bits, 23, 1) ? offset : -offset,
    };
    if (!access.is_post_indexed || access.moves_base) {
        st_arm_transfer(out, access, register_at(bits, 12), register_at(bits, 8));
    } else if ((bits & 0xfff0ffe0) == 0xe8d0f000) { /* TBB and TBH */
        st_add_forget(out, TARGET);
        st_arm_jump(out, TARGET);
    } else if (access.loads) {
        forget_unless_pc(out, register_at(bits, 12));
        forget_unless_pc(out, register_at(bits, 8));
    } else {
        forget_unless_pc(out, register_at(bits, field(bits, 23, 1) ? 0 : 8));
    }
}

static void describe_shifted_register(uint32_t bits, struct st_effects *out)
{
    unsigned operation = field(bits, 21, 4);
    unsigned rd = register_at(bits, 8);
    unsigned rn = register_at(bits, 16);
    bool is_plain = (bits & 0x70f0) == 0 && rd != PC;
    if (is_plain && operation == ORR && rn == PC) {
        st_add_sum(out, rd, register_at(bits, 0), 0);
    } else if (is_plain && (operation == ADD || operation == SUB)) {
        st_add_effect(out, operation == ADD ? ST_DO_ADD : ST_DO_SUBTRACT, rd, rn,
                      register_at(bits, 0), 0);
    } else {
        forget_unless_pc(out, rd);
    }
}

static uint32_t twelve_bits(uint32_t bits)
{
    return field(bits, 26, 1) << 11 | field(bits, 12, 3) << 8 | field(bits, 0, 8);
}

/* The manual's ThumbExpandImm. */
static uint32_t expanded_constant(uint32_t bits)
{
    static const uint32_t copies[] = {0x00000001, 0x00010001, 0x01000100, 0x01010101};
    uint32_t packed = twelve_bits(bits);
    return packed >> 10 == 0 ? field(packed, 0, 8) * copies[packed >> 8]
                             : (0x80 | field(packed, 0, 7)) << (32 - (packed >> 7));
}

static void describe_expanded_constant(uint32_t bits, struct st_effects *out)
{
    unsigned operation = field(bits, 21, 4);
    unsigned rd = register_at(bits, 8);
    unsigned rn = register_at(bits, 16);
    int64_t constant = (int32_t)expanded_constant(bits);
    if (rd != PC && rn == PC && (operation == ORR || operation == ORN)) {
        st_add_sum(out, rd, ST_ZERO_REGISTER, operation == ORR ? constant : ~constant);
    } else if (rd != PC && (operation == ADD || operation == SUB)) {
        st_add_sum(out, rd, rn, operation == ADD ? constant : -constant);
    } else {
        forget_unless_pc(out, rd);
    }
}

static void describe_plain_constant(uint32_t bits, uint64_t pc, struct st_effects *out)
{
    unsigned operation = field(bits, 20, 5);
    unsigned rd = register_at(bits, 8);
    unsigned rn = register_at(bits, 16);
    int64_t constant = twelve_bits(bits);
    if (operation == 0x00 || operation == 0x0a) { /* ADDW and SUBW */
        st_arm_sum(out, rd, rn, operation ? -constant : constant, aligned_pc(pc));
    } else if (operation == 0x04) { /* MOVW */
        st_add_sum(out, rd, ST_ZERO_REGISTER, rn << 12 | constant);
    } else if (operation == 0x0c) { /* MOVT */
        st_add_effect(out, ST_DO_INSERT, rd, 16, 16, rn << 12 | constant);
    } else {
        forget_unless_pc(out, rd);
    }
}

static void describe_control(uint32_t bits, uint64_t pc, struct st_effects *out)
{
    unsigned sign = field(bits, 26, 1);
    unsigned j1 = field(bits, 13, 1);
    unsigned j2 = field(bits, 11, 1);
    unsigned low = field(bits, 0, 11) << 1;
    unsigned far = sign << 24 | (j1 ^ sign ^ 1) << 23 | (j2 ^ sign ^ 1) << 22 |
                   field(bits, 16, 10) << 12 | low;
    unsigned near = sign << 20 | j2 << 19 | j1 << 18 | field(bits, 16, 6) << 12 | low;
    if (field(bits, 12, 1)) { /* BL and B */
        go_to(field(bits, 14, 1) ? ST_CONTROL_CALL : ST_CONTROL_JUMP, pc, st_sign_extend(far, 25),
              out);
    } else if (field(bits, 14, 1)) { /* BLX, to Arm code */
        out->control = ST_CONTROL_CALL;
        out->target = aligned_pc(pc) + (uint64_t)st_sign_extend(far, 25);
    } else if (field(bits, 23, 3) != 7) {
        go_to(ST_CONTROL_BRANCH, pc, st_sign_extend(near, 21), out);
    } else if (sign || field(bits, 21, 2) == 2) { /* UDF, SMC, BXJ, and returns from exceptions */
        out->control = ST_CONTROL_TRAP;
    } else if (field(bits, 21, 2) == 3) { /* MRS */
        forget_unless_pc(out, register_at(bits, 8));
    } else if (bits == 0xf3af8000) {
        out->control = ST_CONTROL_PADDING;
    }
}

static void describe_single(uint32_t bits, struct st_effects *out)
{
    struct st_arm_access access = {
        .loads = field(bits, 20, 1),
        .is_word = field(bits, 21, 2) == 2,
        .base = register_at(bits, 16),
        .offset = field(bits, 0, 12),
    };
    bool has_long_offset = field(bits, 23, 1) || access.base == PC;
    access.has_index = !has_long_offset && !field(bits, 11, 1);
    if (!has_long_offset && !access.has_index) {
        access.is_post_indexed = !field(bits, 10, 1);
        access.moves_base = field(bits, 8, 1);
        access.offset = field(bits, 9, 1) ? field(bits, 0, 8) : -(int64_t)field(bits, 0, 8);
    }
    st_arm_transfer(out, access, register_at(bits, 12), ST_ZERO_REGISTER);
}

static void describe_wide(uint32_t bits, uint64_t pc, struct st_effects *out)
{
    switch (bits >> 24) {
    case 0xe8 ... 0xe9:
        if (field(bits, 22, 1)) {
            describe_pair_or_exclusive(bits, out);
        } else {
            st_arm_transfer_many(out, bits);
        }
        break;
    case 0xea ... 0xeb:
        describe_shifted_register(bits, out);
        break;
    case 0xec ... 0xee:
        st_arm_coprocessor(out, bits);
        break;
    case 0xf0 ... 0xf7:
        if (field(bits, 15, 1)) {
            describe_control(bits, pc, out);
        } else if (field(bits, 25, 1)) {
            describe_plain_constant(bits, pc, out);
        } else {
            describe_expanded_constant(bits, out);
        }
        break;
    case 0xf8 ... 0xf9:
        if (field(bits, 24, 1) && !field(bits, 20, 1)) {
            st_arm_vector_access(out, bits);
        } else {
            describe_single(bits, out);
        }
        break;
    case 0xfa ... 0xfb: /* operations on registers; long products have two results */
        forget_unless_pc(out, register_at(bits, 8));
        forget_unless_pc(out, field(bits, 23, 2) == 3 ? register_at(bits, 12) : PC);
        break;
    default: /* NEON */
        break;
    }
}

/* 0 and 0xffff can be decoded, but they are found only as halves of numbers in literal pools. */
static bool read_instruction(struct st_cursor *in, uint64_t pc, struct st_effects *out)
{
    uint32_t bits = st_read_u16(in);
    if (bits == 0 || bits == 0xffff) {
        return false;
    }
    out->size = bits < FIRST_WIDE ? 2 : 4;
    if (bits < FIRST_WIDE) {
        describe_short(bits, pc, out);
    } else {
        describe_wide(bits << 16 | st_read_u16(in), pc, out);
    }
    return !in->failed;
}

/*
 * IT makes up to four instructions conditional. Both of its arms count as run, or both as skipped:
 * at most one of them bears on the frame. Most have nothing to do with it, and make no second path.
 */
static void describe_it_block(struct st_cursor ahead, unsigned mask, struct st_effects *out)
{
    bool affects_frame = false;
    unsigned size = out->size;
    for (int left = 4 - __builtin_ctz(mask); left > 0; left--) {
        struct st_effects next = {0};
        if (!read_instruction(&ahead, THUMB, &next)) {
            return;
        }
        affects_frame |= st_arm_affects_frame(&next);
        size += next.size;
    }
    out->conditional_size = (uint8_t)(affects_frame ? size : 0);
}

bool st_t32_effects(struct st_cursor *in, uint64_t pc, struct st_effects *out)
{
    struct st_cursor ahead = *in;
    unsigned first = st_read_u16(&ahead);
    if (!read_instruction(in, pc, out)) {
        return false;
    }
    if (first >> 8 == 0xbf && field(first, 0, 4)) {
        describe_it_block(ahead, field(first, 0, 4), out);
    }
    return true;
}

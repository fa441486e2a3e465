/* The Arm Architecture Reference Manual, chapter C4: the A64 encodings. */
#include "arch/effects.h"
#include "arch/arch.h"

enum {
    LR = 30,
    SP,
    NOP = 0xd503201f,
    SVC_0 = 0xd4000001,
};

#define WORD 8

static unsigned field(uint32_t bits, unsigned first, unsigned width)
{
    return bits >> first & ((1U << width) - 1);
}

/* A register's field, where 31 is the stack pointer. */
static unsigned or_sp(uint32_t bits, unsigned first)
{
    return field(bits, first, 5);
}

/* The same, where it is the zero register. */
static unsigned or_zero(uint32_t bits, unsigned first)
{
    return or_sp(bits, first) == SP ? ST_ZERO_REGISTER : or_sp(bits, first);
}

static void describe_wide_move(uint32_t bits, struct st_effects *out)
{
    unsigned shift = 16 * field(bits, 21, 2);
    uint64_t value = field(bits, 5, 16);
    if (field(bits, 29, 2) == 3) { /* MOVK */
        st_add_effect(out, ST_DO_INSERT, or_zero(bits, 0), shift, 16, (int64_t)value);
        return;
    }
    value = field(bits, 30, 1) ? value << shift : ~(value << shift);
    st_add_sum(out, or_zero(bits, 0), ST_ZERO_REGISTER,
               (int64_t)(bits >> 31 ? value : (uint32_t)value));
}

static void describe_immediate(uint32_t bits, uint64_t pc, struct st_effects *out)
{
    unsigned kind = field(bits, 23, 3);
    bool sets_flags = kind == 4 ? field(bits, 29, 2) == 3 : field(bits, 29, 1);
    if (kind < 2) { /* ADR and ADRP */
        uint64_t distance =
            (uint64_t)st_sign_extend(field(bits, 5, 19) << 2 | field(bits, 29, 2), 21);
        st_add_address(out, or_zero(bits, 0),
                       bits >> 31 ? (pc & ~0xfffULL) + (distance << 12) : pc + distance);
    } else if (kind == 2 && bits >> 31 && !sets_flags) { /* ADD and SUB */
        int64_t amount = (int64_t)field(bits, 10, 12) << 12 * field(bits, 22, 1);
        st_add_sum(out, or_sp(bits, 0), or_sp(bits, 5), field(bits, 30, 1) ? -amount : amount);
    } else if (kind == 5) {
        describe_wide_move(bits, out);
    } else {
        st_add_forget(out, kind < 5 && !sets_flags ? or_sp(bits, 0) : or_zero(bits, 0));
    }
}

static void describe_registers(uint32_t bits, struct st_effects *out)
{
    enum st_action action = field(bits, 30, 1) ? ST_DO_SUBTRACT : ST_DO_ADD;
    if ((bits & 0xffe0ffe0) == 0xaa0003e0) { /* MOV */
        st_add_sum(out, or_zero(bits, 0), or_zero(bits, 16), 0);
    } else if ((bits & 0xbfe0fc00) == 0x8b206000) { /* ADD and SUB, as they may take sp */
        st_add_effect(out, action, or_sp(bits, 0), or_sp(bits, 5), or_zero(bits, 16), 0);
    } else if ((bits & 0x3fe00000) == 0x0b200000) { /* the same with other extensions */
        st_add_forget(out, or_sp(bits, 0));
    } else if ((bits & 0x1fe00000) != 0x1a400000) { /* all but CCMP and CCMN */
        st_add_forget(out, or_zero(bits, 0));
    }
}

static void describe_transfer(bool is_word, bool loads, unsigned number, unsigned base,
                              int64_t offset, struct st_effects *out)
{
    if (is_word) {
        (loads ? st_add_load : st_add_store)(out, number, base, offset);
    } else if (loads) {
        st_add_forget(out, number);
    }
}

static void describe_pair(uint32_t bits, struct st_effects *out)
{
    bool is_vector = field(bits, 26, 1);
    bool loads = field(bits, 22, 1);
    unsigned size = bits >> 30;
    unsigned mode = field(bits, 23, 2); /* 1: the base is moved afterwards. 3: before. */
    unsigned base = or_sp(bits, 5);
    int64_t scale = is_vector ? 4 << size : size == 2 ? WORD : size == 1 && !loads ? 16 : 4;
    int64_t amount = st_sign_extend(bits >> 15, 7) * scale;
    int64_t offset = mode == 1 ? 0 : amount;
    if (!is_vector) {
        bool is_word = size == 2 && or_zero(bits, 0) != base;
        describe_transfer(is_word, loads, or_zero(bits, 0), base, offset, out);
        describe_transfer(is_word, loads, or_zero(bits, 10), base, offset + WORD, out);
    }
    if (mode & 1) {
        st_add_sum(out, base, base, amount);
    }
}

static void describe_single(uint32_t bits, struct st_effects *out)
{
    bool is_scaled = field(bits, 24, 1);
    bool has_offset = is_scaled || !field(bits, 21, 1);
    unsigned mode = is_scaled || !has_offset ? 0 : field(bits, 10, 2); /* as for pairs */
    unsigned kind = field(bits, 22, 2);
    unsigned base = or_sp(bits, 5);
    int64_t amount =
        is_scaled ? (int64_t)field(bits, 10, 12) * WORD : st_sign_extend(bits >> 12, 9);

    bool is_atomic = !has_offset && field(bits, 10, 2) != 2;
    bool is_prefetch = bits >> 30 == 3 && kind == 2 && !is_atomic;
    if (!field(bits, 26, 1) && !is_prefetch) {
        describe_transfer(bits >> 30 == 3 && has_offset, kind != 0 || is_atomic, or_zero(bits, 0),
                          base, mode == 1 ? 0 : amount, out);
    }
    if (mode & 1) {
        st_add_sum(out, base, base, amount);
    }
}

static void describe_memory(uint32_t bits, struct st_effects *out)
{
    unsigned kind = field(bits, 28, 2);
    if (kind == 2) {
        describe_pair(bits, out);
    } else if (kind == 3) {
        describe_single(bits, out);
    } else if (field(bits, 26, 1)) {
        if (kind == 0 && field(bits, 23, 1)) { /* structures, with a base that is moved */
            st_add_forget(out, or_sp(bits, 5));
        }
    } else { /* exclusive, ordered and literal accesses, and copies */
        st_add_forget(out, or_zero(bits, 0));
        st_add_forget(out, kind == 0 ? or_zero(bits, 10) : ST_ZERO_REGISTER);
        st_add_forget(out, bits >> 24 == 0x58 ? ST_ZERO_REGISTER : or_zero(bits, 16));
    }
}

static void describe_control(uint32_t bits, uint64_t pc, struct st_effects *out)
{
    if ((bits & 0x7c000000) == 0x14000000) {
        out->control = bits >> 31 ? ST_CONTROL_CALL : ST_CONTROL_JUMP;
        out->target = pc + (uint64_t)st_sign_extend(bits, 26) * 4;
    } else if (bits >> 24 == 0x54 || (bits & 0x7c000000) == 0x34000000) {
        out->control = ST_CONTROL_BRANCH;
        out->target = pc + (uint64_t)st_sign_extend(bits >> 5, field(bits, 25, 1) ? 14 : 19) * 4;
    } else if (bits >> 25 == 0x6b) { /* through a register, with or without authentication */
        static const uint8_t controls[] = {ST_CONTROL_JUMP, ST_CONTROL_CALL, ST_CONTROL_RETURN,
                                           ST_CONTROL_TRAP};
        out->control = controls[field(bits, 23, 1) ? 3 : field(bits, 21, 2)];
        out->via = (uint8_t)or_zero(bits, 5);
        if (out->control == ST_CONTROL_RETURN && out->via != LR && !field(bits, 11, 1)) {
            out->control = ST_CONTROL_JUMP;
        }
    } else if (bits >> 24 == 0xd4) {
        out->control = bits == SVC_0 ? ST_CONTROL_SYSTEM_CALL : ST_CONTROL_TRAP;
    } else if (bits == NOP) {
        out->control = ST_CONTROL_PADDING;
    } else if (bits >> 22 == 0x354 && field(bits, 21, 1)) { /* MRS */
        st_add_forget(out, or_zero(bits, 0));
    }
}

/* Conversions to integers, and moves from vectors. */
static bool writes_general_register(uint32_t bits)
{
    bool is_conversion = (bits & 0x5f200000) == 0x1e000000 || (bits & 0x5f20fc00) == 0x1e200000;
    return (is_conversion && !(0x8c >> field(bits, 16, 3) & 1)) ||
           (bits & 0xbfe0ec00) == 0x0e002c00;
}

/* Of SVE: sums with the vector length, and counts and elements that go to a general register. */
static void describe_scalable(uint32_t bits, struct st_effects *out)
{
    if ((bits & 0xffa0f000) == 0x04205000) {
        st_add_forget(out, or_sp(bits, 0));
    } else if ((bits & 0xff20e000) == 0x0420e000 || (bits & 0xffa0f000) == 0x04a05000 ||
               (bits & 0xff20c000) == 0x25208000 || (bits & 0xff2ee000) == 0x0520a000) {
        st_add_forget(out, or_zero(bits, 0));
    }
}

bool st_aarch64_effects(struct st_cursor *in, uint64_t pc, struct st_effects *out)
{
    uint32_t bits = st_read_u32(in);
    unsigned group = field(bits, 25, 4);
    out->size = sizeof bits;
    if (bits >> 16 == 0) { /* UDF */
        out->control = ST_CONTROL_TRAP;
    } else if (group == 2) {
        describe_scalable(bits, out);
    } else if (group >> 1 == 4) {
        describe_immediate(bits, pc, out);
    } else if (group >> 1 == 5) {
        describe_control(bits, pc, out);
    } else if ((group & 5) == 4) {
        describe_memory(bits, out);
    } else if ((group & 7) == 5) {
        describe_registers(bits, out);
    } else if (writes_general_register(bits)) {
        st_add_forget(out, or_zero(bits, 0));
    }
    return !in->failed;
}

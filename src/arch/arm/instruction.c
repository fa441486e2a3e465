/* The flow of Thumb instructions. */
#include "arch/instruction.h"

#include "arch/arm/effects.h"

#define THUMB 1
#define LONGEST_SHORT_OFFSET 31
#define SCRATCH_REGISTERS 0x500f /* r0 to r3, r12 and lr */

/* LDRB and STRB that leave their base as it is. `index` is a register, or ST_ZERO_REGISTER. */
struct byte_access {
    bool loads;
    unsigned base;
    unsigned index;
    int32_t offset;
};

static bool decode_byte_access(uint32_t bits, struct byte_access *access)
{
    bool loads = field(bits, bits >> 16 ? 20 : 11, 1);
    if (bits >> 12 == 0x7) {
        *access = (struct byte_access){loads, field(bits, 3, 3), ST_ZERO_REGISTER,
                                       (int32_t)field(bits, 6, 5)};
    } else if ((bits & 0xfffff600) == 0x5400) {
        *access = (struct byte_access){loads, field(bits, 3, 3), field(bits, 6, 3)};
    } else if ((bits & 0xffe00000) == 0xf8800000) {
        *access = (struct byte_access){loads, register_at(bits, 16), ST_ZERO_REGISTER,
                                       (int32_t)field(bits, 0, 12)};
    } else if ((bits & 0xffe00ff0) == 0xf8000000) {
        *access = (struct byte_access){loads, register_at(bits, 16), register_at(bits, 0)};
    } else {
        return false;
    }
    return access->base != PC;
}

/*
 * An offset that is too large for the instruction is first put in a register, or added to one. Past
 * a branch the sums may be those of another path, which is too unsure for a load: it is probed.
 */
static void describe_byte_access(struct byte_access access,
                                 const struct st_instruction_history *history,
                                 struct st_instruction *out)
{
    bool has_index = access.index != ST_ZERO_REGISTER;
    struct st_register_sum sum = history->sums[has_index ? access.index : access.base];
    sum.is_known &= !(access.loads && history->has_branched);
    if (has_index && !(sum.is_known && sum.base == ST_ZERO_REGISTER)) {
        return;
    }

    int32_t whole = (int32_t)((uint32_t)sum.offset + (uint32_t)access.offset);
    bool is_split = sum.is_known && sum.base != ST_ZERO_REGISTER && sum.offset > 0 &&
                    whole > LONGEST_SHORT_OFFSET;
    out->loads_byte = access.loads;
    out->stores_byte = !access.loads;
    out->base = (uint8_t)(is_split ? sum.base : access.base);
    out->offset = is_split || has_index ? whole : access.offset;
}

static void forget_sums(struct st_instruction_history *history, uint32_t registers)
{
    for (unsigned i = 0; i < ST_COUNT(history->sums); i++) {
        struct st_register_sum *sum = &history->sums[i];
        bool has_lost_base = sum->base != ST_ZERO_REGISTER && field(registers, sum->base, 1);
        sum->is_known &= !field(registers, i, 1) && !has_lost_base;
    }
}

static void follow_sums(const struct st_effects *effects, struct st_instruction_history *history)
{
    for (const struct st_effect *it = effects->items; it < effects->items + effects->count; it++) {
        if (it->rd >= ST_COUNT(history->sums)) {
            continue;
        }
        struct st_register_sum sum = {true, it->rs1, 0};
        sum = it->rs1 == it->rd ? history->sums[it->rd] : sum;
        sum.is_known &= it->action == ST_DO_ADD && it->rs2 == ST_ZERO_REGISTER &&
                        history->conditional_count == 0;
        sum.offset = (int32_t)(sum.offset + it->immediate);
        forget_sums(history, 1U << it->rd);
        history->sums[it->rd] = sum;
    }
    forget_sums(history, effects->control == ST_CONTROL_CALL ? SCRATCH_REGISTERS : 0);
}

/* TBB and TBH; or in ARMv6-M, an `add pc` after a load of a byte or a halfword. */
static unsigned case_size_of(uint32_t bits, const struct st_instruction_history *history)
{
    if ((bits & 0xffffffe0) == 0xe8dff000) {
        return 1 + field(bits, 4, 1);
    }
    return (bits & 0xffffff87) == 0x4487 ? history->load_size : 0;
}

static enum st_flow flow_of(const struct st_effects *effects)
{
    switch (effects->control) {
    case ST_CONTROL_BRANCH:
        return ST_FLOW_BRANCH;
    case ST_CONTROL_CALL:
        return ST_FLOW_CALL;
    case ST_CONTROL_JUMP:
        return effects->via == ST_ZERO_REGISTER ? ST_FLOW_JUMP : ST_FLOW_ONWARDS;
    case ST_CONTROL_RETURN:
        return ST_FLOW_RETURN;
    case ST_CONTROL_TRAP:
        return ST_FLOW_TRAP;
    default:
        return ST_FLOW_NEXT;
    }
}

/* A breakpoint is hit even if the condition fails, so such an instruction is none to probe. */
static void make_conditional(struct st_instruction *out)
{
    out->loads_byte = false;
    if (out->flow == ST_FLOW_JUMP || out->flow == ST_FLOW_RETURN || out->flow == ST_FLOW_ONWARDS) {
        out->flow = ST_FLOW_BRANCH;
    }
}

static void remember(uint32_t bits, struct st_instruction_history *history)
{
    if (bits >> 8 == 0xbf && field(bits, 0, 4)) { /* IT */
        history->conditional_count = (uint8_t)(4 - __builtin_ctz(bits));
    } else if (bits >> 11 == 0x0f || bits >> 11 == 0x11) { /* LDRB and LDRH */
        history->load_size = bits >> 11 == 0x0f ? 1 : 2;
    }
}

bool st_thumb_instruction(struct st_cursor *in, struct st_instruction_history *history,
                          struct st_instruction *out)
{
    struct st_cursor again = *in;
    struct st_effects effects = {.via = ST_ZERO_REGISTER};
    if (!st_t32_effects(in, out->elf_addr | THUMB, &effects)) {
        return false;
    }
    uint32_t bits = st_read_u16(&again);
    bits = effects.size == 4 ? bits << 16 | st_read_u16(&again) : bits;

    out->size = effects.size;
    out->case_size = (uint8_t)case_size_of(bits, history);
    out->flow = (uint8_t)(out->case_size ? ST_FLOW_SWITCH : flow_of(&effects));
    if (out->flow != ST_FLOW_NEXT && effects.via == ST_ZERO_REGISTER) {
        out->target = st_arch_code_addr(&st_arch_arm, effects.target);
    }

    struct byte_access access;
    if (decode_byte_access(bits, &access)) {
        describe_byte_access(access, history, out);
    }
    follow_sums(&effects, history);
    history->has_branched |= out->flow != ST_FLOW_NEXT && out->flow != ST_FLOW_CALL;

    if (history->conditional_count > 0) {
        history->conditional_count--;
        make_conditional(out);
    }
    remember(bits, history);
    return true;
}

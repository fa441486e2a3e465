#include "arch/arm/effects.h"

void st_arm_jump(struct st_effects *out, unsigned via)
{
    out->control = via == LR ? ST_CONTROL_RETURN : ST_CONTROL_JUMP;
    out->via = (uint8_t)via;
}

void st_arm_sum(struct st_effects *out, unsigned rd, unsigned rn, int64_t constant,
                uint64_t pc_value)
{
    if (rn == PC) {
        st_add_address(out, rd, (uint32_t)(pc_value + (uint64_t)constant));
    } else {
        st_add_sum(out, rd, rn, (int32_t)constant);
    }
}

/* Loading the pc from the stack is a return, and counts as going through the link register. */
static void load(struct st_effects *out, unsigned rt, unsigned base, int64_t offset, bool is_pop)
{
    if (rt == PC) {
        rt = is_pop ? LR : TARGET;
        st_arm_jump(out, rt);
    }
    st_add_load(out, rt, base, offset);
}

static void transfer_one(struct st_effects *out, const struct st_arm_access *access, unsigned rt,
                         int64_t offset)
{
    bool is_followed = access->is_word && !access->has_index && access->base != PC;
    if (is_followed && access->loads) {
        load(out, rt, access->base, offset, access->base == SP);
    } else if (is_followed) {
        st_add_store(out, rt, access->base, offset);
    } else if (access->loads && rt != PC) {
        st_add_forget(out, rt);
    } else if (access->loads && access->is_word) { /* the narrower ones only prefetch */
        st_add_forget(out, TARGET);
        st_arm_jump(out, TARGET);
    }
}

void st_arm_transfer(struct st_effects *out, struct st_arm_access access, unsigned rt, unsigned rt2)
{
    int64_t offset = access.is_post_indexed ? 0 : access.offset;
    if (rt2 != ST_ZERO_REGISTER) {
        access.is_word &= !access.loads || rt != access.base;
    }
    transfer_one(out, &access, rt, offset);
    if (rt2 != ST_ZERO_REGISTER) {
        transfer_one(out, &access, rt2, offset + WORD);
    }

    if (access.moves_base && access.has_index) {
        st_add_forget(out, access.base);
    } else if (access.moves_base) {
        st_add_sum(out, access.base, access.base, access.offset);
    }
}

void st_arm_transfer_many(struct st_effects *out, uint32_t bits)
{
    unsigned list = field(bits, 0, 16);
    unsigned base = register_at(bits, 16);
    bool loads = field(bits, 20, 1);
    bool goes_up = field(bits, 23, 1);
    bool loads_base = loads && field(list, base, 1);
    int64_t size = (int64_t)__builtin_popcount(list) * WORD;
    int64_t offset = (goes_up ? 0 : -size) + (field(bits, 24, 1) == goes_up ? WORD : 0);
    if (loads_base) {
        st_add_sum(out, SCRATCH, base, 0);
    }

    for (unsigned left = list; left; left &= left - 1, offset += WORD) {
        unsigned rt = (unsigned)__builtin_ctz(left);
        if (loads) {
            load(out, rt, loads_base ? SCRATCH : base, offset, base == SP || field(list, SP, 1));
        } else {
            st_add_store(out, rt, base, offset);
        }
    }
    if (field(bits, 21, 1) && !loads_base) {
        st_add_sum(out, base, base, goes_up ? size : -size);
    }
}

void st_arm_coprocessor(struct st_effects *out, uint32_t bits)
{
    bool loads = field(bits, 20, 1);
    unsigned rn = register_at(bits, 16);
    if (field(bits, 25, 1)) { /* of these, only MRC, VMOV and VMRS have a general result */
        if (loads && field(bits, 4, 1)) {
            forget_unless_pc(out, register_at(bits, 12));
        }
    } else if (field(bits, 21, 4) == 2) { /* the same, with two registers */
        if (loads) {
            forget_unless_pc(out, register_at(bits, 12));
            forget_unless_pc(out, rn);
        }
    } else if (field(bits, 21, 1)) { /* VPUSH, VPOP, and the others that move their base */
        int64_t size = (int64_t)field(bits, 0, 8) * WORD;
        st_add_sum(out, rn, rn, field(bits, 23, 1) ? size : -size);
    }
}

void st_arm_vector_access(struct st_effects *out, uint32_t bits)
{
    if (register_at(bits, 0) != PC) {
        st_add_forget(out, register_at(bits, 16));
    }
}

bool st_arm_affects_frame(const struct st_effects *effects)
{
    bool writes_sp = false;
    for (unsigned i = 0; i < effects->count; i++) {
        writes_sp |= effects->items[i].rd == SP;
    }
    return writes_sp || effects->control >= ST_CONTROL_SYSTEM_CALL;
}

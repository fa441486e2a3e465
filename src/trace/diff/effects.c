#include "trace/diff/effects.h"

#define CSR_SIP 0x144
#define CSR_MIP 0x344
#define OPCODE_ATOMIC 0x2f
#define IN_USE 0x100 /* in a mask of bytes, since a map holds no 0 */

/* All loads, or all stores, of one instruction. Logs split a misaligned access as they like. */
struct summary {
    unsigned count;
    unsigned size;
    const struct st_access *lowest;
};

/* One instruction, as it is being compared. */
struct pair {
    const struct st_diff_step *const *steps;
    const struct st_rv_instruction *decoded;
    struct summary accesses[2][2]; /* by op, then by side */

    bool has_address;
    uint64_t address;
    bool is_device;
    bool is_result_outside;
    bool is_excused;
};

const struct st_rv_instruction *st_effects_decode(struct st_effects *effects, uint32_t bits)
{
    struct st_decoded_slot *slot = &effects->decoded[(bits * 0x9e3779b1U >> 20) % ST_DECODED_SLOTS];
    if (slot->bits != bits) { /* a zeroed slot is right for bits that are unknown */
        *slot = (struct st_decoded_slot){.bits = bits};
        if (bits) {
            slot->instruction = st_rv_decode(bits, effects->result->xlen);
        }
    }
    return &slot->instruction;
}

static bool is_skipped_csr(const struct st_effects *effects, unsigned csr)
{
    bool is_counter = (csr >> 8 == 0xb || csr >> 8 == 0xc) && (csr & 0x7f) < 32;
    return is_counter || csr == CSR_MIP || csr == CSR_SIP ||
           (effects->options->skips_csr && effects->options->skips_csr[csr]);
}

static bool is_declared_device(const struct st_diff_options *options, uint64_t address)
{
    for (size_t i = 0; i < options->device_count; i++) {
        if (address >= options->devices[i].first && address <= options->devices[i].last) {
            return true;
        }
    }
    return false;
}

static bool holds_outside(const struct st_effects *effects, uint64_t address, unsigned size)
{
    for (uint64_t at = address; effects->outside_bytes.count && at != address + size; at++) {
        if (st_map_get(&effects->outside_bytes, at / 8) >> at % 8 & 1) {
            return true;
        }
    }
    return false;
}

static void mark_memory(struct st_effects *effects, uint64_t address, unsigned size,
                        bool is_outside)
{
    if (!is_outside && !holds_outside(effects, address, size)) {
        return;
    }
    for (uint64_t at = address; at != address + size; at++) {
        uint64_t bit = 1U << at % 8;
        uint64_t mask = (st_map_get(&effects->outside_bytes, at / 8) & ~bit) | IN_USE;
        effects->is_out_of_memory |=
            !st_map_put(&effects->outside_bytes, at / 8, is_outside ? mask | bit : mask);
    }
}

static uint64_t wrap(const struct st_effects *effects, uint64_t value)
{
    return st_rv_wrap(value, effects->result->xlen);
}

/* Sums the accesses up, and finds the address: from a log, or else from its registers. */
static void locate(struct st_effects *effects, struct pair *pair)
{
    for (unsigned side = 0; side < 2; side++) {
        for (uint32_t i = 0; i < pair->steps[side]->access_count; i++) {
            const struct st_access *access = &pair->steps[side]->accesses[i];
            struct summary *summary = &pair->accesses[access->op][side];
            if (summary->count++ == 0 || access->address < summary->lowest->address) {
                summary->lowest = access;
            }
            summary->size += access->size;
            pair->is_device |= access->is_device;
            effects->has_shown[side][access->op] |= !access->is_device;
            if (!pair->has_address) {
                pair->has_address = true;
                pair->address = wrap(effects, access->address);
            }
        }
    }

    const struct st_rv_instruction *decoded = pair->decoded;
    for (unsigned side = 0; side < 2 && decoded->access_size && !pair->has_address; side++) {
        if ((effects->known[side] | 1) >> decoded->rs1 & 1) {
            pair->has_address = true;
            pair->address = wrap(effects, effects->registers[side][decoded->rs1] +
                                              (uint64_t)decoded->immediate);
        }
    }
    pair->is_device |= pair->has_address && is_declared_device(effects->options, pair->address);
}

static bool has_outside_operand(const struct st_effects *effects,
                                const struct st_rv_instruction *decoded)
{
    return effects->is_outside[decoded->rs1] || effects->is_outside[decoded->rs2] ||
           effects->is_outside[decoded->rs3];
}

static bool gives_outside(const struct st_effects *effects, const struct pair *pair)
{
    const struct st_rv_instruction *decoded = pair->decoded;
    if (decoded->has_csr) {
        return is_skipped_csr(effects, decoded->csr) ||
               effects->is_outside[ST_FIRST_CSR + decoded->csr];
    }
    return has_outside_operand(effects, decoded) || pair->is_device ||
           (decoded->loads && pair->has_address &&
            holds_outside(effects, pair->address, decoded->access_size));
}

/* Records a difference unless there is an excuse for it. NULL stands for a value that is absent. */
static bool differ(struct st_effects *effects, struct pair *pair, bool has_excuse,
                   enum st_difference_kind kind, unsigned which, const uint64_t *dut,
                   const uint64_t *ref)
{
    if (dut && ref && *dut == *ref) {
        return false;
    }
    if (has_excuse) {
        pair->is_excused = true;
        return false;
    }
    effects->result->difference =
        (struct st_difference){kind, which, {dut ? *dut : 0, ref ? *ref : 0}, {!dut, !ref}};
    return true;
}

static const struct st_write *find_write(const struct st_diff_step *step, uint32_t reg)
{
    for (uint32_t i = step->write_count; i-- > 0;) {
        if (step->writes[i].reg == reg) {
            return &step->writes[i];
        }
    }
    return NULL;
}

/*
 * If neither log has the stores, memory cannot be followed. A load is then excused if it brings
 * back the very two values that were excused in a register before.
 */
static void recall_excuse(struct st_effects *effects, struct pair *pair, uint64_t dut, uint64_t ref)
{
    const struct st_diff_side_result *sides = effects->result->sides;
    uint64_t *slot =
        effects
            ->excused_values[((dut + 31 * ref) * 0x9e3779b97f4a7c15ULL >> 40) % ST_EXCUSED_SLOTS];
    if (pair->is_result_outside) {
        slot[ST_DUT] = dut;
        slot[ST_REF] = ref;
    } else if (pair->decoded->loads && sides[ST_DUT].facts->has_gaps &&
               sides[ST_REF].facts->has_gaps) {
        pair->is_result_outside = slot[ST_DUT] == dut && slot[ST_REF] == ref;
    }
}

static bool both_write_alike(struct st_effects *effects, struct pair *pair, uint32_t reg,
                             uint64_t dut, uint64_t ref)
{
    if (dut != ref) {
        recall_excuse(effects, pair, dut, ref);
    }
    bool has_excuse = pair->is_result_outside;
    if (reg >= ST_FIRST_CSR) {
        has_excuse |= has_outside_operand(effects, pair->decoded) ||
                      is_skipped_csr(effects, (reg - ST_FIRST_CSR) % ST_CSR_COUNT);
    }
    bool is_float = reg >= ST_FIRST_FLOAT && reg < ST_FIRST_CSR;
    if (!is_float) {
        dut = wrap(effects, dut);
        ref = wrap(effects, ref);
    } else if ((dut ^ ref) == (uint64_t)UINT32_MAX << 32 && st_min(dut, ref) <= UINT32_MAX) {
        dut = ref; /* a single, with and without its NaN box */
    }
    effects->result->fields |= reg >= ST_FIRST_CSR ? ST_COMPARED_CSRS : ST_COMPARED_REGISTERS;
    if (dut == ref && reg == pair->decoded->rd) {
        pair->is_result_outside = false;
    }
    return !differ(effects, pair, has_excuse, ST_DIFFERENT_REGISTER, reg, &dut, &ref);
}

/* Some logs tell only of changes, so the register may hold that value already. */
static bool one_writes_alike(struct st_effects *effects, struct pair *pair, unsigned side,
                             const struct st_write *write)
{
    unsigned other = !side;
    if (write->reg >= ST_FIRST_FLOAT || !effects->result->sides[other].facts->has_writes ||
        pair->steps[other]->is_unfinished) {
        return true;
    }
    uint64_t value = wrap(effects, write->value);
    const uint64_t *values[2] = {NULL, NULL};
    values[side] = &value;
    return value == effects->registers[other][write->reg] ||
           !differ(effects, pair, pair->is_result_outside, ST_DIFFERENT_REGISTER, write->reg,
                   values[ST_DUT], values[ST_REF]);
}

static bool writes_agree(struct st_effects *effects, struct pair *pair)
{
    for (unsigned side = 0; side < 2; side++) {
        const struct st_diff_step *step = pair->steps[side];
        for (uint32_t i = 0; i < step->write_count; i++) {
            const struct st_write *write = &step->writes[i];
            const struct st_write *other = find_write(pair->steps[!side], write->reg);
            if (write->reg == ST_RV_ZERO || (other && side == ST_REF) ||
                write != find_write(step, write->reg)) {
                continue;
            }
            if (!(other ? both_write_alike(effects, pair, write->reg, write->value, other->value)
                        : one_writes_alike(effects, pair, side, write))) {
                return false;
            }
        }
    }
    return true;
}

static uint64_t stored_value(const struct st_access *access)
{
    return access->size && access->size < 8 ? access->value & ((1ULL << 8 * access->size) - 1)
                                            : access->value;
}

static bool accesses_agree(struct st_effects *effects, struct pair *pair, unsigned op)
{
    const struct summary *dut = &pair->accesses[op][ST_DUT];
    const struct summary *ref = &pair->accesses[op][ST_REF];
    if (!dut->count && !ref->count) {
        return true;
    }
    uint64_t addresses[2] = {dut->count ? wrap(effects, dut->lowest->address) : 0,
                             ref->count ? wrap(effects, ref->lowest->address) : 0};
    bool has_excuse = effects->is_outside[pair->decoded->rs1];
    if (!dut->count || !ref->count) {
        unsigned silent = dut->count ? ST_REF : ST_DUT;
        bool is_plain = pair->decoded->access_size && (pair->decoded->full & 0x7f) != OPCODE_ATOMIC;
        return !is_plain || !effects->has_shown[silent][op] || pair->steps[silent]->is_unfinished ||
               !differ(effects, pair, has_excuse, ST_DIFFERENT_ADDRESS, op,
                       dut->count ? &addresses[ST_DUT] : NULL,
                       ref->count ? &addresses[ST_REF] : NULL);
    }

    effects->result->fields |= ST_COMPARED_ACCESSES;
    if (differ(effects, pair, has_excuse, ST_DIFFERENT_ADDRESS, op, &addresses[ST_DUT],
               &addresses[ST_REF])) {
        return false;
    }
    if (dut->count != 1 || ref->count != 1) {
        return true;
    }
    if (dut->size && ref->size &&
        differ(effects, pair, false, ST_DIFFERENT_SIZE, op, &(uint64_t){dut->size},
               &(uint64_t){ref->size})) {
        return false;
    }
    if (op != ST_STORE || !dut->lowest->has_value || !ref->lowest->has_value) {
        return true;
    }
    effects->result->fields |= ST_COMPARED_STORED_VALUES;
    return !differ(effects, pair, gives_outside(effects, pair), ST_DIFFERENT_VALUE, op,
                   &(uint64_t){stored_value(dut->lowest)}, &(uint64_t){stored_value(ref->lowest)});
}

static uint64_t cause_of(const struct st_effects *effects, const struct st_trap *trap)
{
    return trap->cause | (uint64_t)trap->is_interrupt << (effects->result->xlen - 1);
}

static bool traps_agree(struct st_effects *effects, struct pair *pair)
{
    const struct st_trap *dut = pair->steps[ST_DUT]->trap;
    const struct st_trap *ref = pair->steps[ST_REF]->trap;
    if (!dut || !ref || !dut->has_cause || !ref->has_cause) {
        return true;
    }
    effects->result->fields |= ST_COMPARED_TRAPS;
    return !differ(effects, pair, false, ST_DIFFERENT_CAUSE, 0, &(uint64_t){cause_of(effects, dut)},
                   &(uint64_t){cause_of(effects, ref)});
}

static void spread(struct st_effects *effects, const struct pair *pair)
{
    const struct st_rv_instruction *decoded = pair->decoded;
    if (decoded->stores && pair->has_address && !pair->is_device) {
        mark_memory(effects, pair->address, decoded->access_size, gives_outside(effects, pair));
    }
    if (decoded->has_csr) {
        bool *csr = &effects->is_outside[ST_FIRST_CSR + decoded->csr];
        bool replaces = (decoded->full >> 12 & 3) == 1; /* csrrw and csrrwi */
        *csr = effects->is_outside[decoded->rs1] || (*csr && !replaces);
    }
    effects->is_outside[decoded->rd] = decoded->rd != ST_RV_ZERO && pair->is_result_outside;
}

static void keep_writes(struct st_effects *effects, unsigned side, const struct st_diff_step *step)
{
    for (uint32_t i = 0; i < step->write_count; i++) {
        const struct st_write *write = &step->writes[i];
        if (write->reg != ST_RV_ZERO && write->reg < ST_FIRST_FLOAT) {
            effects->registers[side][write->reg] = wrap(effects, write->value);
            effects->known[side] |= 1U << write->reg;
        }
    }
}

void st_effects_follow(struct st_effects *effects, unsigned side, const struct st_diff_step *step)
{
    static const struct st_diff_step nothing;
    const struct st_diff_step *steps[2] = {&nothing, &nothing};
    steps[side] = step;
    struct pair pair = {.steps = steps, .decoded = st_effects_decode(effects, step->bits)};
    locate(effects, &pair);
    pair.is_result_outside = gives_outside(effects, &pair);
    effects->result->follows_outside |= has_outside_operand(effects, pair.decoded);
    if (!st_step_has_trapped(step)) {
        spread(effects, &pair);
        keep_writes(effects, side, step);
    }
}

bool st_effects_compare(struct st_effects *effects, const struct st_diff_step *const steps[2])
{
    uint64_t bits[2] = {steps[ST_DUT]->bits, steps[ST_REF]->bits};
    struct pair pair = {
        .steps = steps,
        .decoded =
            st_effects_decode(effects, (uint32_t)(bits[ST_DUT] ? bits[ST_DUT] : bits[ST_REF])),
    };
    if (bits[ST_DUT] && bits[ST_REF]) {
        effects->result->fields |= ST_COMPARED_BITS;
        if (differ(effects, &pair, false, ST_DIFFERENT_BITS, 0, &bits[ST_DUT], &bits[ST_REF])) {
            return false;
        }
    }
    effects->result->follows_outside = has_outside_operand(effects, pair.decoded);

    /* Logs disagree on what is left of an instruction that traps. The next pc shows if both did. */
    if (st_step_has_trapped(steps[ST_DUT]) || st_step_has_trapped(steps[ST_REF])) {
        return traps_agree(effects, &pair);
    }
    locate(effects, &pair);
    pair.is_result_outside = gives_outside(effects, &pair);
    if ((!pair.is_device &&
         !(accesses_agree(effects, &pair, ST_LOAD) && accesses_agree(effects, &pair, ST_STORE))) ||
        !writes_agree(effects, &pair) || !traps_agree(effects, &pair)) {
        return false;
    }
    effects->result->excused += pair.is_excused;
    spread(effects, &pair);
    keep_writes(effects, ST_DUT, steps[ST_DUT]);
    keep_writes(effects, ST_REF, steps[ST_REF]);
    return true;
}

void st_effects_excuse_registers(struct st_effects *effects)
{
    for (unsigned reg = 1; reg < ST_FIRST_FLOAT; reg++) {
        effects->is_outside[reg] =
            effects->registers[ST_DUT][reg] != effects->registers[ST_REF][reg];
    }
}

void st_effects_free(struct st_effects *effects)
{
    st_map_free(&effects->outside_bytes);
}

#include "base/must.h"
#include "tools/trace/diff/pair.h"

#define IN_USE 0x100 /* in a mask of bytes, since a map holds no 0 */

const struct st_rv_instruction *st_diff_effects_decode(struct st_diff_effects *effects,
                                                       uint32_t bits)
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

/* Whether either log has now shown that it records something that it lacked before. */
static bool has_overdue(struct st_diff_effects *effects)
{
    for (unsigned side = 0; side < 2; side++) {
        unsigned kinds = effects->absent_kinds[side] & effects->states[side].records;
        if (ST_UNLIKELY(kinds)) {
            effects->overdue = &effects->absences[side][__builtin_ctz(kinds)];
        }
    }
    return effects->overdue;
}

bool st_is_skipped_csr(const struct st_diff_options *options, unsigned csr)
{
    bool is_counter = (csr >> 8 == 0xb || csr >> 8 == 0xc) && (csr & 0x7f) < 32;
    return is_counter || csr == ST_CSR_MIP || csr == ST_CSR_SIP || options->skips_csr[csr];
}

bool st_is_declared_device(const struct st_diff_options *options, uint64_t address)
{
    for (size_t i = 0; i < options->device_count; i++) {
        if (address >= options->devices[i].first && address <= options->devices[i].last) {
            return true;
        }
    }
    return false;
}

static bool holds_taint(const struct st_taint *taint, uint64_t address, unsigned size)
{
    for (uint64_t at = address; taint->bytes.count && at != address + size; at++) {
        if (st_map_get(&taint->bytes, at / 8) >> at % 8 & 1) {
            return true;
        }
    }
    return false;
}

static void mark_taint(struct st_taint *taint, uint64_t address, unsigned size, bool is_tainted)
{
    if (!is_tainted && !holds_taint(taint, address, size)) {
        return;
    }
    for (uint64_t at = address; at != address + size; at++) {
        uint64_t bit = 1U << at % 8;
        uint64_t mask = (st_map_get(&taint->bytes, at / 8) & ~bit) | IN_USE;
        st_must(st_map_put(&taint->bytes, at / 8, is_tainted ? mask | bit : mask));
    }
}

static bool loads_taint(const struct st_diff_effects *effects, const struct st_pair *pair)
{
    bool found = pair->has_address &&
                 holds_taint(&effects->taint, pair->address, pair->decoded->access_size);
    for (unsigned side = 0; side < 2; side++) {
        for (uint32_t i = 0; !found && i < pair->steps[side]->access_count; i++) {
            const struct st_access *access = &pair->steps[side]->accesses[i];
            found = access->op == ST_LOAD &&
                    holds_taint(&effects->taint, access->address, access->size);
        }
    }
    return found;
}

static bool has_tainted_operand(const struct st_diff_effects *effects, const struct st_pair *pair)
{
    const struct st_rv_instruction *decoded = pair->decoded;
    if (decoded->has_csr) {
        return st_is_skipped_csr(effects->options, decoded->csr) ||
               effects->taint.registers[ST_FIRST_CSR + decoded->csr];
    }
    return st_taint_has_operand(&effects->taint, decoded) || pair->is_device ||
           (effects->taint.bytes.count && decoded->loads && loads_taint(effects, pair));
}

/* Sums the accesses up, and finds the address: from a log, or else from its registers. */
static void locate(struct st_diff_effects *effects, struct st_pair *pair)
{
    for (unsigned side = 0; side < 2; side++) {
        for (uint32_t i = 0; i < pair->steps[side]->access_count; i++) {
            const struct st_access *access = &pair->steps[side]->accesses[i];
            struct st_access_summary *summary = &pair->accesses[access->op][side];
            if (summary->count++ == 0 || access->address < summary->lowest->address) {
                summary->lowest = access;
            }
            pair->is_device |= access->is_device;
            if (!pair->has_address) {
                pair->has_address = true;
                pair->address = st_diff_wrap(effects, access->address);
            }
        }
    }

    const struct st_rv_instruction *decoded = pair->decoded;
    for (unsigned side = 0; side < 2 && decoded->access_size && !pair->has_address; side++) {
        const struct st_log_state *state = &effects->states[side];
        if ((state->known | 1) >> decoded->rs1 & 1) {
            pair->has_address = true;
            pair->address =
                st_diff_wrap(effects, state->values[decoded->rs1] + (uint64_t)decoded->immediate);
        }
    }
    pair->is_device |= pair->has_address && st_is_declared_device(effects->options, pair->address);
    pair->is_result_tainted = pair->has_tainted_operand = has_tainted_operand(effects, pair);
}

static uint64_t cause_of(const struct st_diff_effects *effects, const struct st_trap *trap)
{
    return trap->cause | (uint64_t)trap->is_interrupt << (effects->result->xlen - 1);
}

/* For these, the privileged specification lets tval be 0, and simulators do differ. */
static bool may_omit_tval(const struct st_trap *trap)
{
    enum {
        ILLEGAL_INSTRUCTION = 2,
        BREAKPOINT = 3,
        VIRTUAL_INSTRUCTION = 22,
    };
    return trap->cause == ILLEGAL_INSTRUCTION || trap->cause == BREAKPOINT ||
           trap->cause == VIRTUAL_INSTRUCTION;
}

static bool tvals_agree(struct st_diff_effects *effects, struct st_pair *pair,
                        const struct st_trap *dut, const struct st_trap *ref)
{
    bool has_excuse = st_is_skipped_csr(effects->options, ST_CSR_MTVAL) ||
                      st_is_skipped_csr(effects->options, ST_CSR_STVAL) ||
                      effects->taint.registers[pair->decoded->rs1];
    if (dut->has_tval != ref->has_tval) {
        uint64_t tval = dut->has_tval ? dut->tval : ref->tval;
        return (tval == 0 && !effects->is_same_format) ||
               !st_pair_lacks(effects, pair,
                              (struct st_one_sided){
                                  .side = dut->has_tval ? ST_DUT : ST_REF,
                                  .record = ST_RECORDS_TVAL,
                                  .field = ST_FIELD_TRAP_VALUES,
                                  .kind = ST_DIFFERENT_TVAL,
                                  .value = tval,
                                  .has_excuse = has_excuse,
                                  .is_optional = tval == 0 || !effects->is_same_format,
                              });
    }
    if (!dut->has_tval) {
        return true;
    }
    if (!dut->tval != !ref->tval && may_omit_tval(dut) && !effects->is_same_format) {
        effects->result->unchecked_fields |= ST_FIELD_TRAP_VALUES;
        return true;
    }
    effects->result->fields |= ST_FIELD_TRAP_VALUES;
    return !st_pair_differs(effects, pair, has_excuse, ST_DIFFERENT_TVAL, 0, dut->tval, ref->tval);
}

static bool two_traps_agree(struct st_diff_effects *effects, struct st_pair *pair,
                            const struct st_trap *dut, const struct st_trap *ref)
{
    if (!dut || !ref || !dut->has_cause || !ref->has_cause) {
        return true;
    }
    effects->result->fields |= ST_FIELD_TRAP_CAUSES;
    return !st_pair_differs(effects, pair, false, ST_DIFFERENT_CAUSE, 0, cause_of(effects, dut),
                            cause_of(effects, ref)) &&
           !st_pair_differs(effects, pair, false, ST_DIFFERENT_EPC, 0, dut->epc, ref->epc) &&
           tvals_agree(effects, pair, dut, ref);
}

ST_INLINE bool traps_agree(struct st_diff_effects *effects, struct st_pair *pair)
{
    const struct st_diff_step *dut = pair->steps[ST_DUT];
    const struct st_diff_step *ref = pair->steps[ST_REF];
    return ST_LIKELY(!dut->trap) ||
           (two_traps_agree(effects, pair, dut->trap, ref->trap) &&
            two_traps_agree(effects, pair, dut->second_trap, ref->second_trap));
}

bool st_diff_effects_trap_alike(struct st_diff_effects *effects,
                                const struct st_diff_step *const steps[2])
{
    unsigned side = steps[ST_DUT]->trap ? ST_DUT : ST_REF;
    const struct st_trap *trap = steps[side]->trap;
    const struct st_trace_facts *other = effects->result->sides[!side].facts;
    bool has_retired = st_step_has_trapped(steps[side]) && other->has_writes &&
                       strcmp(other->format, "spike") == 0;
    if (!trap->has_cause || steps[!side]->is_unfinished || !(other->has_traps || has_retired)) {
        return true;
    }
    struct st_difference *difference = &effects->result->difference;
    *difference = (struct st_difference){.kind = ST_DIFFERENT_CAUSE};
    difference->values[side] = cause_of(effects, trap);
    difference->is_absent[!side] = true;
    return false;
}

static void spread_to_memory(struct st_diff_effects *effects, const struct st_pair *pair)
{
    struct st_taint *taint = &effects->taint;
    mark_taint(taint, pair->address, pair->decoded->access_size, pair->has_tainted_operand);
    for (unsigned side = 0; side < 2 && pair->accesses[ST_STORE][side].count != 1; side++) {
        for (uint32_t i = 0; i < pair->steps[side]->access_count; i++) {
            const struct st_access *access = &pair->steps[side]->accesses[i];
            mark_taint(taint, access->address, access->size, pair->has_tainted_operand);
        }
    }
}

static void spread(struct st_diff_effects *effects, const struct st_pair *pair)
{
    const struct st_rv_instruction *decoded = pair->decoded;
    bool *registers = effects->taint.registers;
    if (decoded->stores && pair->has_address && !pair->is_device &&
        (pair->has_tainted_operand || effects->taint.bytes.count)) {
        spread_to_memory(effects, pair);
    }
    if (decoded->has_csr) {
        bool *csr = &registers[ST_FIRST_CSR + decoded->csr];
        bool replaces = (decoded->full >> 12 & 3) == 1; /* csrrw and csrrwi */
        *csr = registers[decoded->rs1] || (*csr && !replaces);
    }
    registers[decoded->rd] = decoded->rd != ST_RV_ZERO && pair->is_result_tainted;
}

void st_diff_effects_follow(struct st_diff_effects *effects, unsigned side,
                            const struct st_diff_step *step)
{
    static const struct st_diff_step nothing;
    const struct st_diff_step *steps[2] = {&nothing, &nothing};
    steps[side] = step;
    struct st_pair pair = {.steps = steps, .decoded = st_diff_effects_decode(effects, step->bits)};
    locate(effects, &pair);
    effects->result->follows_taint |= st_taint_has_operand(&effects->taint, pair.decoded);
    if (!st_step_has_trapped(step)) {
        spread(effects, &pair);
    }
    st_state_apply(&effects->states[side], step, effects->result->xlen);
}

static bool all_accesses_agree(struct st_diff_effects *effects, struct st_pair *pair)
{
    if (pair->is_device) {
        effects->result->unchecked_fields |= ST_FIELD_DEVICES;
        return true;
    }
    for (enum st_access_op op = ST_LOAD; op <= ST_STORE; op++) {
        if ((pair->accesses[op][ST_DUT].count || pair->accesses[op][ST_REF].count) &&
            !st_accesses_agree(effects, pair, op)) {
            /* A wrong loaded value is better known by its register, if that is wrong too. */
            if (op == ST_LOAD && effects->result->difference.kind == ST_DIFFERENT_VALUE) {
                st_writes_agree(effects, pair);
            }
            return false;
        }
    }
    return true;
}

/* The value is in either log's access, or in its registers. */
static void note_tohost(struct st_diff_effects *effects, const struct st_pair *pair)
{
    const struct st_rv_instruction *decoded = pair->decoded;
    for (unsigned side = 0; side < 2 && decoded->stores; side++) {
        const struct st_access *store = pair->accesses[ST_STORE][side].lowest;
        const struct st_log_state *state = &effects->states[side];
        bool has_value = store && store->has_value;
        if (has_value ||
            (decoded->rs2 < ST_RV_FIRST_FLOAT && (state->known | 1) >> decoded->rs2 & 1)) {
            uint64_t value = has_value ? store->value : state->values[decoded->rs2];
            effects->result->tohost = st_is_exit_command(value) ? value : 0;
            effects->result->ending =
                effects->result->tohost ? ST_ENDS_AT_TOHOST : ST_ENDS_WITH_LOG;
            return;
        }
    }
}

bool st_diff_effects_compare(struct st_diff_effects *effects,
                             const struct st_diff_step *const steps[2])
{
    struct st_diff_result *result = effects->result;
    uint32_t bits[2] = {steps[ST_DUT]->bits, steps[ST_REF]->bits};
    struct st_pair pair = {
        .steps = steps, .decoded = st_diff_effects_decode(effects, bits[ST_DUT] ?: bits[ST_REF])};
    if (!(effects->options->ignored_fields & ST_FIELD_BITS) &&
        (bits[ST_DUT] || !result->sides[ST_DUT].facts->has_unknown_bits) &&
        (bits[ST_REF] || !result->sides[ST_REF].facts->has_unknown_bits)) {
        result->fields |= ST_FIELD_BITS;
        if (st_pair_differs(effects, &pair, false, ST_DIFFERENT_BITS, 0, bits[ST_DUT],
                            bits[ST_REF])) {
            return false;
        }
    }
    result->follows_taint = st_taint_has_operand(&effects->taint, pair.decoded);

    /* Logs disagree on what is left of an instruction that traps. The next pc shows if both did. */
    if (ST_LIKELY(!st_step_has_trapped(steps[ST_DUT]) && !st_step_has_trapped(steps[ST_REF]))) {
        locate(effects, &pair);
        if ((pair.has_address && !all_accesses_agree(effects, &pair)) ||
            !st_writes_agree(effects, &pair)) {
            return false;
        }
        spread(effects, &pair);
        if (ST_UNLIKELY(pair.address == effects->options->tohost) && pair.address) {
            note_tohost(effects, &pair);
        }
    }
    if (!traps_agree(effects, &pair)) {
        return false;
    }
    result->excused += pair.is_excused;
    st_state_apply(&effects->states[ST_DUT], steps[ST_DUT], result->xlen);
    st_state_apply(&effects->states[ST_REF], steps[ST_REF], result->xlen);
    return !has_overdue(effects);
}

void st_diff_effects_excuse_registers(struct st_diff_effects *effects)
{
    for (unsigned reg = 1; reg < ST_FIRST_FLOAT; reg++) {
        effects->taint.registers[reg] =
            effects->states[ST_DUT].values[reg] != effects->states[ST_REF].values[reg];
    }
}

void st_diff_effects_free(struct st_diff_effects *effects)
{
    st_map_free(&effects->taint.bytes);
    st_vec_free(&effects->bytes[ST_DUT]);
    st_vec_free(&effects->bytes[ST_REF]);
}

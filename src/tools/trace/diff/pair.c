/* Comparing the registers that one instruction wrote, its privilege, and its loads and stores. */
#include "tools/trace/diff/pair.h"

#include "base/must.h"
#include "base/sort.h"

#define NAN_BOX ((uint64_t)UINT32_MAX << 32)

/* A write, with the words of higher bits that follow it. */
struct wide_write {
    const struct st_write *words;
    size_t count; /* 0 if there is none */
};

struct st_accessed_byte {
    uint64_t address;
    uint32_t order;
    uint8_t value;
    bool has_value;
};

bool st_pair_lacks(struct st_diff_effects *effects, struct st_pair *pair, struct st_one_sided what)
{
    struct st_diff_result *result = effects->result;
    unsigned other = !what.side;
    bool is_expected = !what.is_optional && !pair->steps[other]->is_unfinished &&
                       !(result->sides[other].facts->spotty_fields & what.field);
    bool is_recorded = effects->states[other].records >> what.record & 1;
    struct st_difference difference = {.kind = what.kind, .which = what.which};
    difference.values[what.side] = what.value;
    difference.is_absent[other] = true;
    if (is_expected && is_recorded) {
        pair->is_excused |= what.has_excuse;
        result->difference = what.has_excuse ? result->difference : difference;
        return !what.has_excuse;
    }

    result->sides[what.side].own_fields |= what.field;
    if (is_expected && !what.has_excuse && !(effects->absent_kinds[other] >> what.record & 1)) {
        effects->absent_kinds[other] |= 1U << what.record;
        effects->absences[other][what.record] = (struct st_absence){
            .difference = difference,
            .pc = pair->steps[ST_DUT]->pc,
            .previous_pc = result->previous_pc,
            .indexes = {pair->steps[ST_DUT]->index, pair->steps[ST_REF]->index},
            .compared = result->compared,
        };
    }
    return false;
}

static void index_writes(struct st_diff_effects *effects, unsigned side,
                         const struct st_diff_step *step)
{
    for (uint32_t i = 0; i < step->write_count; i++) {
        effects->write_places[side][step->writes[i].reg] = i;
    }
}

/* The last write of the register. A place that an earlier instruction left fails the test. */
static struct wide_write find_write(const struct st_diff_effects *effects,
                                    const struct st_pair *pair, unsigned side, uint32_t reg)
{
    const struct st_diff_step *step = pair->steps[side];
    uint32_t first = effects->write_places[side][reg];
    if (first >= step->write_count || step->writes[first].reg != reg) {
        return (struct wide_write){0};
    }
    uint32_t end = first + 1;
    while (end < step->write_count && step->writes[end].reg == ST_HIGHER_BITS) {
        end++;
    }
    return (struct wide_write){&step->writes[first], end - first};
}

static bool has_excuse(const struct st_diff_effects *effects, const struct st_pair *pair,
                       uint32_t reg)
{
    if (!st_is_csr(reg)) {
        return pair->is_result_tainted;
    }
    return pair->has_tainted_operand || st_taint_has_operand(&effects->taint, pair->decoded) ||
           effects->taint.registers[reg] || st_is_skipped_csr(effects->options, reg - ST_FIRST_CSR);
}

/*
 * If neither log has the stores, memory cannot be followed. A load is then excused if it brings
 * back the very two values that were excused in a register before.
 */
static void recall_excuse(struct st_diff_effects *effects, struct st_pair *pair,
                          const uint64_t values[2])
{
    const struct st_diff_side_result *sides = effects->result->sides;
    size_t hash = st_map_home(values[ST_DUT] + 31 * values[ST_REF]);
    uint64_t *slot = effects->taint.excused_values[hash % ST_EXCUSED_SLOTS];
    if (pair->is_result_tainted) {
        memcpy(slot, values, 2 * sizeof *values);
    } else if (pair->decoded->loads && sides[ST_DUT].facts->has_gaps &&
               sides[ST_REF].facts->has_gaps) {
        pair->is_result_tainted = memcmp(slot, values, 2 * sizeof *values) == 0;
    }
}

/* One word of a value. An f register that is narrower than the other's counts as NaN-boxed. */
static uint64_t word_of(const struct st_diff_effects *effects, unsigned side, uint32_t reg,
                        const struct wide_write writes[2], size_t number)
{
    if (number >= writes[side].count) {
        bool is_wider_there = number < writes[!side].count;
        return is_wider_there && !st_is_float(reg) ? ~writes[!side].words[number].value
                                                   : UINT64_MAX;
    }
    uint64_t value = writes[side].words[number].value;
    if (reg < ST_FIRST_FLOAT || st_is_csr(reg)) {
        return st_diff_wrap(effects, value);
    }
    bool is_boxed_there = value <= UINT32_MAX && writes[!side].count &&
                          writes[!side].words->value == (value | NAN_BOX);
    bool is_single = st_is_float(reg) && !effects->result->sides[side].facts->has_wide_floats;
    return is_single && is_boxed_there ? value | NAN_BOX : value;
}

static void keep_higher_bits(struct st_diff_effects *effects, const struct wide_write writes[2])
{
    for (unsigned side = 0; side < 2; side++) {
        for (size_t i = 1; i < writes[side].count; i++) {
            st_vec_add(&effects->result->sides[side].higher_bits, writes[side].words[i].value);
        }
    }
}

static bool both_write_alike(struct st_diff_effects *effects, struct st_pair *pair, uint32_t reg,
                             const struct wide_write writes[2])
{
    bool is_equal = true;
    for (size_t i = 0; is_equal && i < st_max(writes[ST_DUT].count, writes[ST_REF].count); i++) {
        is_equal =
            word_of(effects, ST_DUT, reg, writes, i) == word_of(effects, ST_REF, reg, writes, i);
    }
    effects->result->fields |= st_field_of_register(reg);
    if (is_equal) {
        pair->is_result_tainted &= reg != pair->decoded->rd;
        return true;
    }

    uint64_t values[2] = {word_of(effects, ST_DUT, reg, writes, 0),
                          word_of(effects, ST_REF, reg, writes, 0)};
    recall_excuse(effects, pair, values);
    if (has_excuse(effects, pair, reg)) {
        pair->is_excused = true;
        *(reg < ST_FIRST_VECTOR ? &effects->taint.registers[reg] : &effects->taint.vectors) = true;
        return true;
    }
    effects->result->difference = (struct st_difference){
        .kind = ST_DIFFERENT_REGISTER, .which = reg, .values = {values[ST_DUT], values[ST_REF]}};
    return false;
}

/* Whether the log has another view of that CSR in this instruction. fflags is none of frm. */
static bool writes_alias(const struct st_diff_step *step, unsigned csr)
{
    for (uint32_t i = 0; i < step->write_count; i++) {
        unsigned other = step->writes[i].reg - ST_FIRST_CSR;
        if (st_is_csr(step->writes[i].reg) && st_csr_family(other) == st_csr_family(csr) &&
            csr + other != ST_CSR_FFLAGS + ST_CSR_FRM) {
            return true;
        }
    }
    return false;
}

/* Versions of Spike differ in which writes they log that change nothing, and by what name. */
static bool may_lack_csr(const struct st_diff_effects *effects, const struct st_pair *pair,
                         unsigned side, const struct st_write *write)
{
    const struct st_log_state *own = &effects->states[side];
    const struct st_rv_instruction *decoded = pair->decoded;
    unsigned csr = write->reg - ST_FIRST_CSR;
    bool only_reads = (decoded->full >> 12 & 3) != 1 && (decoded->full >> 15 & 31) == 0;
    if ((decoded->has_csr && only_reads) || writes_alias(pair->steps[!side], csr)) {
        return true;
    }
    if (st_csr_family(csr) == ST_CSR_MSTATUS && !own->knows_status) {
        return !decoded->has_csr && (decoded->full != ST_RV_BITS_MRET || csr != ST_CSR_MSTATUS);
    }
    return write->value == own->values[write->reg];
}

static bool one_writes_alike(struct st_diff_effects *effects, struct st_pair *pair, unsigned side,
                             const struct st_write *write)
{
    const struct st_diff_side_result *sides = effects->result->sides;
    uint32_t reg = write->reg;
    struct st_one_sided what = {
        .side = side,
        .record = st_kind_of_write(reg, pair->decoded->full),
        .field = st_field_of_register(reg),
        .kind = ST_DIFFERENT_REGISTER,
        .which = reg,
        .value = reg < ST_FIRST_FLOAT ? st_diff_wrap(effects, write->value) : write->value,
        .has_excuse = has_excuse(effects, pair, reg),
    };

    /* riscv-dv's converters keep only some of a line's other writes. */
    what.is_optional =
        reg >= ST_FIRST_FLOAT && sides[!side].facts->has_gaps && !effects->is_same_format;
    if (st_is_csr(reg)) {
        what.is_optional |= may_lack_csr(effects, pair, side, write);
    } else if (reg < ST_FIRST_CSR && what.value == effects->states[!side].values[reg]) {
        /* Some logs tell only of changes. */
        what.is_optional |=
            reg != pair->decoded->rd || !(effects->states[!side].records >> what.record & 1);
        what.record = ST_RECORDS_REWRITES;
    }
    what.is_optional |= reg == ST_USED_VTYPE || reg == ST_USED_VL;
    return !st_pair_lacks(effects, pair, what);
}

static bool privileges_agree(struct st_diff_effects *effects, struct st_pair *pair,
                             const uint64_t privileges[2])
{
    if (!privileges[ST_DUT] || !privileges[ST_REF] || pair->steps[ST_DUT]->is_unfinished ||
        pair->steps[ST_REF]->is_unfinished) {
        return true;
    }
    effects->result->fields |= ST_FIELD_PRIVILEGE;
    return !st_pair_differs(effects, pair, false, ST_DIFFERENT_REGISTER, ST_PRIVILEGE,
                            privileges[ST_DUT] - 1, privileges[ST_REF] - 1);
}

static ST_NOINLINE bool any_writes_agree(struct st_diff_effects *effects, struct st_pair *pair)
{
    uint64_t privileges[2];
    for (unsigned side = 0; side < 2; side++) {
        index_writes(effects, side, pair->steps[side]);
        struct wide_write told = find_write(effects, pair, side, ST_PRIVILEGE);
        privileges[side] =
            told.count ? told.words->value : effects->states[side].values[ST_PRIVILEGE];
    }
    if (!privileges_agree(effects, pair, privileges)) {
        return false;
    }

    for (unsigned side = 0; side < 2; side++) {
        for (uint32_t i = 0; i < pair->steps[side]->write_count; i++) {
            const struct st_write *write = &pair->steps[side]->writes[i];
            uint32_t reg = write->reg;
            if (reg == ST_RV_ZERO || reg >= ST_PRIVILEGE || effects->write_places[side][reg] != i) {
                continue;
            }
            struct wide_write writes[2] = {find_write(effects, pair, ST_DUT, reg),
                                           find_write(effects, pair, ST_REF, reg)};
            if (writes[!side].count
                    ? side == ST_DUT && !both_write_alike(effects, pair, reg, writes)
                    : !one_writes_alike(effects, pair, side, write)) {
                keep_higher_bits(effects, writes);
                return false;
            }
        }
    }
    return true;
}

/* Nearly every instruction writes one register alike in both logs, or none. */
bool st_writes_agree(struct st_diff_effects *effects, struct st_pair *pair)
{
    const struct st_diff_step *dut = pair->steps[ST_DUT];
    const struct st_diff_step *ref = pair->steps[ST_REF];
    if (dut->write_count != ref->write_count || dut->write_count > 1) {
        bool is_one_silent = !effects->result->sides[ST_DUT].facts->has_writes ||
                             !effects->result->sides[ST_REF].facts->has_writes;
        return is_one_silent || any_writes_agree(effects, pair);
    }
    if (dut->write_count == 1) {
        uint32_t reg = dut->writes->reg;
        if (reg != ref->writes->reg || dut->writes->value != ref->writes->value ||
            reg >= ST_FIRST_CSR) {
            return any_writes_agree(effects, pair);
        }
        effects->result->fields |= ST_FIELD_REGISTERS;
        pair->is_result_tainted &= reg != pair->decoded->rd;
    }
    return privileges_agree(effects, pair,
                            (uint64_t[]){effects->states[ST_DUT].values[ST_PRIVILEGE],
                                         effects->states[ST_REF].values[ST_PRIVILEGE]});
}

/* Some cores log a load's result and others the bus, so only one format is held against itself. */
static bool values_differ(struct st_diff_effects *effects, struct st_pair *pair,
                          enum st_access_op op, uint64_t dut, uint64_t ref)
{
    if (op == ST_LOAD && !effects->is_same_format) {
        return false;
    }
    effects->result->fields |= st_field_of_values(op);
    return st_pair_differs(effects, pair, pair->has_tainted_operand, ST_DIFFERENT_VALUE, op, dut,
                           ref);
}

/* A core may fetch the whole aligned word for a narrower load. The register shows what it took. */
static bool is_word_around(const struct st_pair *pair, const struct st_access *word,
                           const struct st_access *part)
{
    return word->op == ST_LOAD && (word->size == 4 || word->size == 8) &&
           word->address % word->size == 0 && part->size == pair->decoded->access_size &&
           part->size < word->size &&
           st_fits(part->address - word->address, part->size, word->size);
}

static bool two_agree(struct st_diff_effects *effects, struct st_pair *pair,
                      const struct st_access *dut, const struct st_access *ref)
{
    bool has_excuse = effects->taint.registers[pair->decoded->rs1];
    if (ST_UNLIKELY(dut->size != ref->size) &&
        (is_word_around(pair, dut, ref) || is_word_around(pair, ref, dut))) {
        return true;
    }
    if (st_pair_differs(effects, pair, has_excuse, ST_DIFFERENT_ADDRESS, dut->op,
                        st_diff_wrap(effects, dut->address), st_diff_wrap(effects, ref->address)) ||
        (dut->size && ref->size &&
         st_pair_differs(effects, pair, false, ST_DIFFERENT_SIZE, dut->op, dut->size, ref->size))) {
        return false;
    }
    return !dut->has_value || !ref->has_value ||
           !values_differ(effects, pair, dut->op, st_low_bytes(dut->value, dut->size),
                          st_low_bytes(ref->value, ref->size));
}

static int compare_bytes(const void *left, const void *right)
{
    const struct st_accessed_byte *a = left;
    const struct st_accessed_byte *b = right;
    return st_compare(a->address, b->address) ?: st_compare(b->order, a->order);
}

/* Lists each byte once, by rising address, as it was last accessed. False if a size is unknown. */
static bool list_bytes(struct st_diff_effects *effects, unsigned side,
                       const struct st_diff_step *step, enum st_access_op op)
{
    __auto_type bytes = &effects->bytes[side];
    bytes->count = 0;
    for (uint32_t i = 0; i < step->access_count; i++) {
        const struct st_access *access = &step->accesses[i];
        if (access->op == op && access->size == 0) {
            return false;
        }
        for (unsigned at = 0; access->op == op && at < access->size; at++) {
            struct st_accessed_byte byte = {
                .address = st_diff_wrap(effects, access->address + at),
                .order = i,
                .value = (uint8_t)(access->value >> 8 * (at % 8)),
                .has_value = access->has_value && at < 8,
            };
            st_vec_add(bytes, byte);
        }
    }

    st_vec_sort(bytes, compare_bytes);
    size_t kept = 0;
    ST_VEC_EACH (byte, bytes) {
        if (kept == 0 || bytes->items[kept - 1].address != byte->address) {
            bytes->items[kept++] = *byte;
        }
    }
    bytes->count = kept;
    return true;
}

/* Logs split and order misaligned and vector accesses as they like, so these go byte by byte. */
static ST_NOINLINE bool bytes_agree(struct st_diff_effects *effects, struct st_pair *pair,
                                    enum st_access_op op)
{
    if (!list_bytes(effects, ST_DUT, pair->steps[ST_DUT], op) ||
        !list_bytes(effects, ST_REF, pair->steps[ST_REF], op)) {
        effects->result->unchecked_fields |= ST_FIELD_ACCESSES;
        return true;
    }

    size_t counts[2] = {effects->bytes[ST_DUT].count, effects->bytes[ST_REF].count};
    bool has_excuse = st_taint_has_operand(&effects->taint, pair->decoded);
    for (size_t i = 0; i < st_min(counts[ST_DUT], counts[ST_REF]); i++) {
        const struct st_accessed_byte *dut = &effects->bytes[ST_DUT].items[i];
        const struct st_accessed_byte *ref = &effects->bytes[ST_REF].items[i];
        if (st_pair_differs(effects, pair, has_excuse, ST_DIFFERENT_ADDRESS, op, dut->address,
                            ref->address) ||
            (dut->has_value && ref->has_value &&
             values_differ(effects, pair, op, dut->value, ref->value))) {
            return false;
        }
    }
    return !st_pair_differs(effects, pair, has_excuse, ST_DIFFERENT_SIZE, op, counts[ST_DUT],
                            counts[ST_REF]);
}

/*
 * QEMU's plugins, which have no register writes, are told of a failed sc and of half of some atomic
 * operations. Simulators also differ in what they list for a vector or a cache block.
 */
static bool lists_all(const struct st_diff_effects *effects,
                      const struct st_rv_instruction *decoded)
{
    const struct st_diff_side_result *sides = effects->result->sides;
    bool have_writes = sides[ST_DUT].facts->has_writes && sides[ST_REF].facts->has_writes;
    if (st_rv_is_atomic(decoded)) {
        return have_writes;
    }
    bool is_plain = decoded->access_size ? !decoded->is_vector : decoded->name && !decoded->stores;
    return is_plain || (have_writes && effects->is_same_format);
}

bool st_accesses_agree(struct st_diff_effects *effects, struct st_pair *pair, enum st_access_op op)
{
    const struct st_access_summary *dut = &pair->accesses[op][ST_DUT];
    const struct st_access_summary *ref = &pair->accesses[op][ST_REF];
    if (!dut->count || !ref->count) {
        unsigned side = dut->count ? ST_DUT : ST_REF;
        return !st_pair_lacks(
            effects, pair,
            (struct st_one_sided){
                .side = side,
                .record = (enum st_record_kind)op,
                .field = ST_FIELD_ACCESSES,
                .kind = ST_DIFFERENT_ADDRESS,
                .which = op,
                .value = st_diff_wrap(effects, pair->accesses[op][side].lowest->address),
                .has_excuse = effects->taint.registers[pair->decoded->rs1],
                .is_optional = !lists_all(effects, pair->decoded),
            });
    }

    effects->result->fields |= ST_FIELD_ACCESSES;
    if (ST_LIKELY(dut->count == 1 && ref->count == 1)) {
        return two_agree(effects, pair, dut->lowest, ref->lowest);
    }
    return bytes_agree(effects, pair, op);
}

/* Comparing the loads, or the stores, of one instruction. */
#include "tools/trace/diff/pair.h"

struct st_accessed_byte {
    uint64_t address;
    uint32_t order;
    uint8_t value;
    bool has_value;
};

static unsigned field_of_values(enum st_access_op op)
{
    return op == ST_STORE ? ST_FIELD_STORED_VALUES : ST_FIELD_LOADED_VALUES;
}

/* Some cores log a load's result and others the bus, so only one format is held against itself. */
static bool values_differ(struct st_diff_effects *effects, struct st_pair *pair,
                          enum st_access_op op, uint64_t dut, uint64_t ref)
{
    if (op == ST_LOAD && !effects->is_same_format) {
        return false;
    }
    effects->result->fields |= field_of_values(op);
    return st_pair_differs(effects, pair, pair->takes_outside, ST_DIFFERENT_VALUE, op, dut, ref);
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
    bool has_excuse = effects->outside.registers[pair->decoded->rs1];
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
    if (a->address != b->address) {
        return a->address < b->address ? -1 : 1;
    }
    return (a->order < b->order) - (a->order > b->order);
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
            effects->is_out_of_memory |= !st_vec_push(bytes, byte);
        }
    }
    if (effects->is_out_of_memory) {
        return false;
    }

    qsort(bytes->items, bytes->count, sizeof *bytes->items, compare_bytes);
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
    bool has_excuse = st_outside_has_operand(&effects->outside, pair->decoded);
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
                .has_excuse = effects->outside.registers[pair->decoded->rs1],
                .is_optional = !lists_all(effects, pair->decoded),
            });
    }

    effects->result->fields |= ST_FIELD_ACCESSES;
    if (ST_LIKELY(dut->count == 1 && ref->count == 1)) {
        return two_agree(effects, pair, dut->lowest, ref->lowest);
    }
    return bytes_agree(effects, pair, op);
}

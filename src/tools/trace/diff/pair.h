/* Private to trace/diff: one instruction, as it is being compared. */
#pragma once

#include "tools/trace/diff/effects.h"

/* All loads, or all stores, of one instruction in one log. */
struct st_access_summary {
    unsigned count;
    const struct st_access *lowest;
};

struct st_pair {
    const struct st_diff_step *const *steps;
    const struct st_rv_instruction *decoded;
    struct st_access_summary accesses[2][2]; /* by op, then by side */

    bool has_address;
    uint64_t address;
    bool is_device;
    bool has_tainted_operand; /* an operand came from a device or a counter */
    bool is_result_tainted;
    bool is_excused;
};

ST_INLINE uint64_t st_diff_wrap(const struct st_diff_effects *effects, uint64_t value)
{
    return st_rv_wrap(value, effects->result->xlen);
}

ST_INLINE bool st_taint_has_operand(const struct st_taint *taint,
                                    const struct st_rv_instruction *decoded)
{
    return taint->registers[decoded->rs1] || taint->registers[decoded->rs2] ||
           taint->registers[decoded->rs3] || (decoded->is_vector && taint->vectors);
}

/* The counters, the pending interrupts and those of the options. */
bool st_is_skipped_csr(const struct st_diff_options *options, unsigned csr);

/* Records a difference unless there is an excuse for it. Returns whether it did. */
ST_INLINE bool st_pair_differs(struct st_diff_effects *effects, struct st_pair *pair,
                               bool has_excuse, enum st_difference_kind kind, unsigned which,
                               uint64_t dut, uint64_t ref)
{
    if (ST_LIKELY(dut == ref) || has_excuse) {
        pair->is_excused |= dut != ref;
        return false;
    }
    effects->result->difference =
        (struct st_difference){.kind = kind, .which = which, .values = {dut, ref}};
    return true;
}

/* What only one of the two logs has of an instruction. */
struct st_one_sided {
    unsigned side;
    enum st_record_kind record;
    enum st_trace_field field;
    enum st_difference_kind kind;
    unsigned which;
    uint64_t value;
    bool has_excuse;
    bool is_optional; /* a correct log may lack it, whatever it records elsewhere */
};

/* Records a difference if the other log should have it too. Returns whether it did. */
bool st_pair_lacks(struct st_diff_effects *effects, struct st_pair *pair, struct st_one_sided what);

/* Both are false, with the difference recorded, if there is one. */
bool st_writes_agree(struct st_diff_effects *effects, struct st_pair *pair);
bool st_accesses_agree(struct st_diff_effects *effects, struct st_pair *pair, enum st_access_op op);

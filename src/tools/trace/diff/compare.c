#include "tools/trace/diff/compare.h"

#include "base/must.h"
#include "tools/trace/diff/effects.h"
#include "tools/trace/ring.h"

#define START_WINDOW 4096 /* how far into each log a common start is looked for */

struct comparison {
    const struct st_diff_options *options;
    struct st_diff_result *result;
    struct st_diff_input sides[2];
    struct st_diff_effects effects;
};

static void pass(struct comparison *run, unsigned side, uint64_t *count)
{
    st_diff_input_take(&run->sides[side]);
    st_diff_effects_follow(&run->effects, side, &run->sides[side].last);
    ++*count;
}

static void pass_start(struct comparison *run, unsigned side, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        pass(run, side, &run->result->sides[side].before_start);
    }
}

/*
 * Spike's ROM and QEMU's differ, so they are passed over. A program that itself lies at that
 * address does not run straight on and then jump far away.
 */
static size_t boot_rom_length(struct st_diff_input *side)
{
    for (size_t i = 0; i <= ST_RV_BOOT_ROM_SIZE / 4; i++) {
        const struct st_diff_step *step = st_diff_input_peek(side, i);
        if (!step || step->pc != ST_RV_BOOT_ROM + 4 * i) {
            return step && step->pc >= 16 * ST_RV_BOOT_ROM && i >= 4 ? i : 0;
        }
    }
    return 0;
}

static bool writes_integer(struct comparison *run, const struct st_diff_step *step)
{
    const struct st_rv_instruction *decoded = st_diff_effects_decode(&run->effects, step->bits);
    if (decoded->name) {
        return decoded->rd != ST_RV_ZERO && decoded->rd < ST_RV_FIRST_FLOAT;
    }
    return step->write_count > 0 && step->writes->reg < ST_FIRST_FLOAT;
}

/*
 * Passes over the fewest instructions that give both one pc. Only one log loses any, but for those
 * that a log with gaps would leave out.
 */
static void align_starts(struct comparison *run)
{
    const struct st_diff_side_result *sides = run->result->sides;
    bool has_gaps = sides[ST_DUT].facts->has_gaps || sides[ST_REF].facts->has_gaps;
    struct st_map seen[2] = {0}; /* each pc's first distance, plus 1 */
    size_t best[2] = {0, 0};
    size_t cost = SIZE_MAX;
    bool may_start[2] = {true, true};
    for (size_t distance = 0; distance < st_min(cost, START_WINDOW); distance++) {
        for (unsigned side = 0; side < 2; side++) {
            const struct st_diff_step *step = st_diff_input_peek(&run->sides[side], distance);
            if (!step || st_map_get(&seen[side], step->pc)) {
                continue;
            }
            size_t other = st_map_get(&seen[!side], step->pc);
            if (other && distance + other - 1 < cost) {
                cost = distance + other - 1;
                best[side] = distance;
                best[!side] = other - 1;
            }
            if (may_start[side]) {
                st_must(st_map_put(&seen[side], step->pc, distance + 1));
            }
            may_start[side] &= has_gaps && !writes_integer(run, step);
        }
    }
    for (unsigned side = 0; side < 2; side++) {
        pass_start(run, side, best[side]);
        st_map_free(&seen[side]);
    }
}

static bool find_start(struct comparison *run, struct st_error *err)
{
    const struct st_diff_options *options = run->options;
    bool starts_in_rom =
        options->has_start && options->start_pc - ST_RV_BOOT_ROM < ST_RV_BOOT_ROM_SIZE;
    for (unsigned side = 0; side < 2 && !starts_in_rom; side++) {
        pass_start(run, side, boot_rom_length(&run->sides[side]));
    }
    st_diff_effects_excuse_registers(&run->effects);

    for (unsigned side = 0; side < 2; side++) {
        const struct st_diff_step *step;
        while ((step = st_diff_input_peek(&run->sides[side], 0)) && options->has_start &&
               step->pc != options->start_pc) {
            pass_start(run, side, 1);
        }
        if (!step) {
            return st_diff_input_fail_start(&run->sides[side], options->start_pc, err);
        }
    }
    if (!options->has_start) {
        align_starts(run);
    }
    return true;
}

/* Whether the instruction cannot have gone on to `next_pc` but through a trap. */
static bool must_have_trapped(struct comparison *run, const struct st_diff_step *step,
                              uint64_t next_pc)
{
    const struct st_rv_instruction *decoded = st_diff_effects_decode(&run->effects, step->bits);
    if (step->trap || !step->bits) {
        return st_step_has_trapped(step);
    }
    return decoded->flow == ST_RV_TRAP ||
           (decoded->flow == ST_RV_NEXT && next_pc != step->pc + st_rv_size(step->bits));
}

/* Whether the other log would not show this side's next instruction even if it had run there. */
static bool is_left_out(struct comparison *run, unsigned side)
{
    const struct st_diff_step *after = st_diff_input_peek(&run->sides[side], 1);
    const struct st_diff_step *step = st_diff_input_peek(&run->sides[side], 0);
    const struct st_diff_input *other = &run->sides[!side];
    assert(step);
    const struct st_trace_facts *own_facts = run->result->sides[side].facts;
    const struct st_trace_facts *facts = run->result->sides[!side].facts;

    const struct st_trap *trap = other->taken ? other->last.trap : NULL;
    if (trap && !trap->is_interrupt && trap->epc == step->pc && other->last.pc != step->pc) {
        return true;
    }
    bool has_trapped = after && !own_facts->has_gaps ? must_have_trapped(run, step, after->pc)
                                                     : st_step_has_trapped(step);
    if (!facts->has_gaps) {
        /* Spike's commit lines tell neither of a trap nor of its instruction. */
        return has_trapped && !facts->has_traps && facts->omits_traps;
    }
    return has_trapped || !writes_integer(run, step);
}

static void note_difference(struct comparison *run, enum st_difference_kind kind,
                            const struct st_diff_step *const steps[2])
{
    struct st_diff_result *result = run->result;
    result->difference.kind = kind;
    result->pc = steps[steps[ST_DUT] ? ST_DUT : ST_REF]->pc;
    for (unsigned side = 0; side < 2; side++) {
        const struct st_diff_step *last = &run->sides[side].last;
        result->sides[side].index = steps[side] ? steps[side]->index : last->index + 1;
        if (kind != ST_DIFFERENT_PC && kind != ST_DIFFERENT_END) {
            continue;
        }
        result->difference.values[side] = steps[side] ? steps[side]->pc : 0;
        result->difference.is_absent[side] = !steps[side];
        if (last->trap) {
            result->sides[side].has_trap = true;
            result->sides[side].trap = *last->trap;
        }
    }
}

/* The logs are at different instructions, or one has ended. True if that is only a gap. */
static bool bridge(struct comparison *run)
{
    struct st_diff_result *result = run->result;
    for (unsigned side = 0; side < 2; side++) {
        if (st_diff_input_peek(&run->sides[side], 0) && is_left_out(run, side)) {
            pass(run, side, &result->sides[side].only_here);
            return true;
        }
    }

    const struct st_diff_step *steps[2] = {st_diff_input_peek(&run->sides[ST_DUT], 0),
                                           st_diff_input_peek(&run->sides[ST_REF], 0)};
    result->sides[ST_DUT].goes_on = steps[ST_DUT] && !steps[ST_REF];
    result->sides[ST_REF].goes_on = steps[ST_REF] && !steps[ST_DUT];
    if (steps[ST_DUT] && steps[ST_REF]) {
        note_difference(run, ST_DIFFERENT_PC, steps);
    } else if (steps[ST_REF] && !run->options->allows_short) {
        note_difference(run, ST_DIFFERENT_END, steps);
    }
    return false;
}

/* A trap that only one log has mostly shows in the next pc. Here it cannot. */
static bool hides_trap(struct comparison *run)
{
    const struct st_diff_step *next[2] = {st_diff_input_peek(&run->sides[ST_DUT], 0),
                                          st_diff_input_peek(&run->sides[ST_REF], 0)};
    if (next[ST_DUT] && next[ST_REF]) {
        return next[ST_DUT]->pc == next[ST_REF]->pc;
    }

    /* A log may be cut between an instruction and its trap, unless it has shown it retire. */
    unsigned silent = run->sides[ST_DUT].last.trap ? ST_REF : ST_DUT;
    return next[silent] || (run->sides[silent].last.write_count > 0 &&
                            st_step_has_trapped(&run->sides[!silent].last));
}

static void note_overdue(struct st_diff_result *result, const struct st_absence *absence)
{
    result->difference = absence->difference;
    result->pc = absence->pc;
    result->previous_pc = absence->previous_pc;
    result->compared = absence->compared;
    for (unsigned side = 0; side < 2; side++) {
        result->sides[side].index = absence->indexes[side];
    }
}

static bool advance(struct comparison *run)
{
    struct st_diff_input *dut = &run->sides[ST_DUT];
    struct st_diff_input *ref = &run->sides[ST_REF];
    const struct st_diff_step *steps[2] = {st_diff_input_peek(dut, 0), st_diff_input_peek(ref, 0)};
    if (!steps[ST_DUT] || !steps[ST_REF] || steps[ST_DUT]->pc != steps[ST_REF]->pc) {
        return bridge(run);
    }
    if (run->options->has_stop && steps[ST_DUT]->pc == run->options->stop_pc) {
        run->result->ending = ST_ENDS_AT_STOP;
        return false;
    }

    bool agrees = st_diff_effects_compare(&run->effects, steps);
    st_diff_input_take(dut);
    st_diff_input_take(ref);
    steps[ST_DUT] = &dut->last;
    steps[ST_REF] = &ref->last;
    if (ST_UNLIKELY(!dut->last.trap != !ref->last.trap) && agrees && hides_trap(run)) {
        agrees = st_diff_effects_trap_alike(&run->effects, steps);
    }

    if (agrees) {
        run->result->compared++;
        run->result->previous_pc = dut->last.pc;
    } else if (run->effects.overdue) {
        note_overdue(run->result, run->effects.overdue);
    } else {
        note_difference(run, run->result->difference.kind, steps);
    }
    return agrees && run->result->ending == ST_ENDS_WITH_LOG;
}

/* Two runs of the same instructions may still end differently, as by a wrong a0 at NEMU's trap. */
static void compare_verdicts(struct comparison *run)
{
    struct st_diff_result *result = run->result;
    const struct st_trace_facts *dut = result->sides[ST_DUT].facts;
    const struct st_trace_facts *ref = result->sides[ST_REF].facts;
    if (!dut->verdict || !ref->verdict || !run->effects.is_same_format ||
        result->ending != ST_ENDS_WITH_LOG || run->options->ignored_fields & ST_FIELD_VERDICTS ||
        result->sides[ST_DUT].goes_on || result->sides[ST_REF].goes_on) {
        return;
    }
    result->fields |= ST_FIELD_VERDICTS;
    if (dut->has_failed != ref->has_failed) {
        result->difference.values[ST_DUT] = dut->has_failed;
        result->difference.values[ST_REF] = ref->has_failed;
        note_difference(
            run, ST_DIFFERENT_VERDICT,
            (const struct st_diff_step *[]){&run->sides[ST_DUT].last, &run->sides[ST_REF].last});
    }
}

/* Sorts what the logs have into what was compared, what was not, and what only one has. */
static void account_for_fields(struct comparison *run)
{
    struct st_diff_result *result = run->result;
    unsigned fields[2];
    unsigned unread[2];
    for (unsigned side = 0; side < 2; side++) {
        const struct st_trace_facts *facts = result->sides[side].facts;
        unread[side] = facts->unread_fields |
                       (result->sides[side].before_start ? ST_FIELD_START : 0) |
                       (result->sides[side].only_here ? ST_FIELD_GAPS : 0);
        fields[side] = unread[side] | run->effects.states[side].fields |
                       (facts->verdict ? ST_FIELD_VERDICTS : 0) |
                       (facts->lacks_bits ? 0 : ST_FIELD_BITS);
    }

    unsigned common = fields[ST_DUT] & fields[ST_REF];
    result->unchecked_fields |= (common & ~result->fields) | (unread[ST_DUT] & unread[ST_REF]) |
                                (result->excused ? ST_FIELD_EXCUSED : 0) |
                                run->options->ignored_fields;
    for (unsigned side = 0; side < 2; side++) {
        result->sides[side].own_fields |= fields[side] & ~(common | ST_FIELD_START);
        result->sides[side].own_fields &= ~result->unchecked_fields;
    }
}

static void compare(struct comparison *run)
{
    struct st_diff_input *dut = &run->sides[ST_DUT];
    st_states_look_ahead(run->effects.states, run->sides);
    while (advance(run)) {
    }
    if (run->result->difference.kind == ST_SAME) {
        compare_verdicts(run);
    }
    account_for_fields(run);
    const struct st_diff_input *ref = &run->sides[ST_REF];
    if (ref->taken && !run->effects.overdue) {
        run->result->owner = st_owner_of(run->options->program, st_trace_code(ref->reader),
                                         ref->last.block, ref->last.pc);
    }

    /* The ring has gone past a difference that showed only later. */
    bool differs = run->result->difference.kind != ST_SAME && !run->effects.overdue;
    if (differs && dut->ring && dut->taken) {
        st_diff_input_finish_ring(dut);
        st_put_ring(&run->result->ring, dut->ring);
        st_must(!run->result->ring.failed);
    }
}

bool st_diff_logs(struct st_trace_reader *const readers[2], const struct st_diff_options *options,
                  struct st_diff_result *result, struct st_error *err)
{
    const struct st_trace_facts *dut = st_trace_facts(readers[ST_DUT]);
    const struct st_trace_facts *ref = st_trace_facts(readers[ST_REF]);
    *result = (struct st_diff_result){.xlen = dut->xlen, .sides = {{dut}, {ref}}};
    if (dut->xlen != ref->xlen) {
        return st_fail(err, "%s is of RV%u and %s of RV%u; if both are one, name it with --xlen",
                       dut->name, dut->xlen, ref->name, ref->xlen);
    }

    struct comparison *run = st_xnew(struct comparison);
    run->options = run->effects.options = options;
    run->result = run->effects.result = result;
    run->effects.is_same_format = strcmp(dut->format, ref->format) == 0;
    for (unsigned side = 0; side < 2; side++) {
        run->sides[side].reader = readers[side];
        run->sides[side].ignored_fields = options->ignored_fields;
    }
    struct st_ring *ring =
        options->ring_size ? st_ring_new(options->ring_size, options->program, dut) : NULL;
    run->sides[ST_DUT].ring = ring;

    bool ok = find_start(run, err);
    if (ok) {
        compare(run);
    }
    const struct st_diff_input *failed =
        &run->sides[run->sides[ST_DUT].has_failed ? ST_DUT : ST_REF];
    if (failed->has_failed) {
        *err = failed->err;
        ok = false;
    }

    st_ring_free(ring);
    st_diff_input_free(&run->sides[ST_DUT]);
    st_diff_input_free(&run->sides[ST_REF]);
    st_diff_effects_free(&run->effects);
    free(run);
    return ok;
}

void st_diff_result_free(struct st_diff_result *result)
{
    st_buffer_free(&result->ring);
    st_vec_free(&result->sides[ST_DUT].higher_bits);
    st_vec_free(&result->sides[ST_REF].higher_bits);
}

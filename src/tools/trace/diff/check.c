/* Checking one log against the model. */
#include <inttypes.h>

#include "base/must.h"
#include "tools/trace/diff/follower.h"
#include "tools/trace/ring.h"

static const struct st_trace_facts model_facts = {.name = "the model", .format = "symtrail"};

struct log_check {
    const struct st_diff_options *options;
    struct st_diff_result *result;
    struct st_diff_input input;
    struct st_follower *follower;
};

static bool find_start(struct log_check *check, struct st_error *err)
{
    const struct st_diff_options *options = check->options;
    struct st_diff_side_result *dut = &check->result->sides[ST_DUT];
    const struct st_diff_step *step;
    while ((step = st_diff_input_peek(&check->input, 0)) && options->has_start &&
           step->pc != options->start_pc) {
        st_diff_input_take(&check->input);
        dut->before_start++;
    }
    return step ? st_follower_accepts(dut->facts, err)
                : st_diff_input_fail_start(&check->input, options->start_pc, err);
}

static void note_difference(struct log_check *check, const struct st_diff_step *step)
{
    struct st_diff_result *result = check->result;
    const struct st_iss *iss = check->follower->iss;
    result->difference = check->follower->difference;
    result->pc = step->pc;
    result->sides[ST_DUT].index = result->sides[ST_REF].index = step->index;
    result->is_loaded_value = iss->events & ST_DID_LOAD && !(iss->events & ST_DID_LEARN) &&
                              result->difference.kind == ST_DIFFERENT_REGISTER;
    result->load_address = iss->access.address;
    if (result->difference.kind != ST_DIFFERENT_PC) {
        /* The ring ends with the instruction that is wrong: this one, or the one that led here. */
        st_diff_input_take(&check->input);
        return;
    }

    const struct st_trap *trap = check->input.last.trap;
    result->sides[ST_DUT].has_trap = trap;
    result->sides[ST_DUT].trap = trap ? *trap : (struct st_trap){0};
    result->sides[ST_REF].has_trap = iss->events & ST_DID_TRAP;
    result->sides[ST_REF].trap = (struct st_trap){
        .cause = iss->trap.cause, .is_interrupt = iss->trap.is_interrupt, .has_cause = true};
}

static bool fail_lacking(struct log_check *check, const struct st_diff_step *step,
                         struct st_error *err)
{
    ST_CLEANUP(st_buffer_free) struct st_buffer text = {0};
    st_put_lacking(&text, check->follower->iss, check->follower->is_zcm);
    return st_fail(err,
                   "%s: instruction %" PRIu64 ", at 0x%" PRIx64 ": %s, so the check stops. All "
                   "before it agree; a second log can check the rest",
                   check->result->sides[ST_DUT].facts->name, step->index, step->pc,
                   st_buffer_string(&text));
}

/* A core that hangs must not pass, where it is known how the run should end. */
static void note_end(struct log_check *check)
{
    const struct st_diff_options *options = check->options;
    const struct st_follower *follower = check->follower;
    struct st_diff_result *result = check->result;
    bool awaits_tohost = options->tohost && follower->has_program && !follower->has_lost_store &&
                         !result->sides[ST_DUT].facts->verdict;
    if (!options->has_stop && !awaits_tohost) {
        return;
    }

    result->sides[ST_REF].goes_on = true;
    if (!options->allows_short) {
        result->pc =
            follower->iss->pc_state == ST_PC_KNOWN ? follower->iss->pc : result->previous_pc;
        result->difference = (struct st_difference){
            .kind = ST_DIFFERENT_END, .values = {0, result->pc}, .is_absent = {true, false}};
        result->sides[ST_DUT].index = result->sides[ST_REF].index = check->input.last.index + 1;
    }
}

static bool follow(struct log_check *check, struct st_error *err)
{
    const struct st_diff_options *options = check->options;
    struct st_diff_result *result = check->result;
    struct st_follower *follower = check->follower;
    while (result->ending == ST_ENDS_WITH_LOG) {
        const struct st_diff_step *next = st_diff_input_peek(&check->input, 1);
        const struct st_diff_step *step = next ? next - 1 : st_diff_input_peek(&check->input, 0);
        if (!step) {
            note_end(check);
            break;
        }

        bool stops = options->has_stop && step->pc == options->stop_pc;
        enum st_follow_status status = st_follower_step(follower, step, next);
        bool has_arrived =
            status != ST_FOLLOW_DIFFERS || follower->difference.kind != ST_DIFFERENT_PC;
        if (ST_UNLIKELY(stops && has_arrived)) {
            result->ending = ST_ENDS_AT_STOP;
            break;
        }
        if (ST_UNLIKELY(follower->ram.has_failed)) {
            return st_fail_as(err, ENOMEM, "%s: the model is out of memory, of which it has 4 GiB",
                              result->sides[ST_DUT].facts->name);
        }
        if (ST_UNLIKELY(status == ST_FOLLOW_LACKS)) {
            return fail_lacking(check, step, err);
        }
        if (ST_UNLIKELY(status == ST_FOLLOW_DIFFERS)) {
            note_difference(check, step);
            break;
        }

        result->compared++;
        result->previous_pc = step->pc;
        result->ending = follower->exit_command ? ST_ENDS_AT_TOHOST : ST_ENDS_WITH_LOG;
        st_diff_input_take(&check->input);
    }
    return true;
}

static void sum_up(struct log_check *check)
{
    const struct st_follower *follower = check->follower;
    struct st_diff_result *result = check->result;
    struct st_diff_side_result *dut = &result->sides[ST_DUT];
    result->findings = follower->findings;
    result->findings.refused_extensions = check->options->isa ? 0 : follower->iss->isa.absent;
    result->tohost = follower->exit_command;
    result->compared -= follower->findings.unknown_instructions;
    result->excused = follower->findings.guessed_loads;
    result->fields = (follower->fields | ST_FIELD_BITS) & ~check->options->ignored_fields;
    result->unchecked_fields = follower->unchecked_fields | dut->facts->unread_fields |
                               check->options->ignored_fields |
                               (dut->before_start ? ST_FIELD_START : 0);

    struct st_diff_input *input = &check->input;
    if (!input->taken) {
        return;
    }
    result->owner = st_owner_of(check->options->program, st_trace_code(input->reader),
                                input->last.block, input->last.pc);
    if (result->difference.kind != ST_SAME && input->ring) {
        st_diff_input_finish_ring(input);
        st_put_ring(&result->ring, input->ring);
        st_must(!result->ring.failed);
    }
}

bool st_check_log(struct st_trace_reader *reader, const struct st_diff_options *options,
                  struct st_diff_result *result, struct st_error *err)
{
    const struct st_trace_facts *facts = st_trace_facts(reader);
    *result = (struct st_diff_result){
        .xlen = facts->xlen, .sides = {{facts}, {&model_facts}}, .is_against_model = true};
    struct log_check check = {
        .options = options,
        .result = result,
        .input = {.reader = reader, .ignored_fields = options->ignored_fields},
        .follower = st_follower_new(options, facts, err),
    };
    if (options->ring_size) {
        check.input.ring = st_ring_new(options->ring_size, options->program, facts);
    }

    bool ok = check.follower && find_start(&check, err) && follow(&check, err);
    if (ok) {
        sum_up(&check);
    }
    if (check.input.has_failed) {
        *err = check.input.err;
        ok = false;
    }

    st_ring_free(check.input.ring);
    st_diff_input_free(&check.input);
    st_follower_free(check.follower);
    return ok;
}

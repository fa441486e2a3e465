/* Looking ahead in the trace, to settle what the instructions so far leave open. */
#include "tools/trace/lib/calls/state.h"

#define MOST_NESTED 128
#define PROGRAM_LOOKAHEAD 256 /* blocks */

struct lookahead {
    const struct st_calls *calls;
    const struct st_batch *batch;
    size_t at;
    size_t budget;
    const struct st_block_exit *exit; /* the block that it has reached */
    bool has_trap;                    /* the trace told of one before that block */

    uint64_t returns[MOST_NESTED]; /* of the calls that it has passed */
    size_t depth;
};

/* Moves to the hart's next block. False at the end of what can be seen. */
static bool advance(struct lookahead *ahead)
{
    const struct st_calls *calls = ahead->calls;
    ahead->has_trap = false;
    for (ahead->at++; ahead->at >= ahead->batch->block_count; ahead->at = 0) {
        ahead->has_trap |= ahead->batch->trap != NULL;
        do {
            if (++ahead->batch == calls->batches + calls->batch_count) {
                return false;
            }
        } while (ahead->batch->hart != calls->batches->hart);
    }
    ahead->exit = &calls->exits.items[ahead->batch->blocks[ahead->at]];
    return --ahead->budget > 0;
}

static bool start(struct lookahead *ahead, const struct st_calls *calls)
{
    if (calls->batch_count == 0 || calls->block_at >= calls->batches->block_count) {
        return false;
    }
    ahead->calls = calls;
    ahead->batch = calls->batches;
    ahead->at = calls->block_at;
    ahead->budget = ST_CALLS_LOOKAHEAD;
    ahead->exit = &calls->exits.items[ahead->batch->blocks[ahead->at]];
    ahead->depth = 0;
    return true;
}

static const struct st_call_place *place_of(const struct lookahead *ahead)
{
    return &ahead->calls->places.items[ahead->exit->first];
}

static bool is_trapped(const struct lookahead *ahead, const struct st_block_exit *from)
{
    bool is_direct = from->kind < ST_EXIT_INDIRECT_JUMP;
    return ahead->has_trap ||
           (is_direct ? !st_exit_reaches(from, ahead->exit->first) : place_of(ahead)->is_vector);
}

/* Like advance, but it passes over traps for as long as none is known to switch stacks. */
static bool advance_in_thread(struct lookahead *ahead)
{
    const struct st_block_exit *from = ahead->exit;
    bool goes_on = advance(ahead);
    if (!goes_on || !is_trapped(ahead, from)) {
        return goes_on;
    }
    for (goes_on = !ahead->calls->traps_switch; goes_on;) {
        const struct st_block_exit *last = ahead->exit;
        goes_on = !ahead->calls->places.items[last->last].switches && advance(ahead);
        if (goes_on && last->kind == ST_EXIT_TRAP_RETURN && !is_trapped(ahead, last)) {
            return from->kind >= ST_EXIT_INDIRECT_JUMP || st_exit_reaches(from, ahead->exit->first);
        }
    }
    return false;
}

enum step {
    STEP_INNER,
    STEP_OUTER_RETURN, /* of a frame that was open at the start */
    STEP_LOST,
};

static enum step take_step(struct lookahead *ahead)
{
    const struct st_block_exit *from = ahead->exit;
    if (from->kind >= ST_EXIT_TRAP_RETURN || !advance_in_thread(ahead)) {
        return STEP_LOST;
    }
    const struct st_call_place *to = place_of(ahead);
    bool is_expected = ahead->depth > 0 && ahead->returns[ahead->depth - 1] == to->pc;

    switch (from->kind) {
    case ST_EXIT_CALL:
    case ST_EXIT_INDIRECT_CALL:
        if (ahead->depth == MOST_NESTED) {
            return STEP_LOST;
        }
        ahead->returns[ahead->depth] = from->next_pc;
        ahead->depth += st_exit_calls(from, to);
        return STEP_INNER;
    case ST_EXIT_BY_T0:
        ahead->depth -= is_expected;
        return STEP_INNER;
    case ST_EXIT_RETURN:
        if (ahead->calls->places.items[from->last].switches || (ahead->depth && !is_expected)) {
            return STEP_LOST;
        }
        ahead->depth -= is_expected;
        return is_expected ? STEP_INNER : STEP_OUTER_RETURN;
    case ST_EXIT_SWAP:
        return STEP_LOST;
    default:
        return STEP_INNER;
    }
}

/*
 * A handler ends in mret or sret, and has asked about the trap, swapped stacks or left the epc
 * alone. But code that restores registers and acknowledges no interrupt is the way back to user
 * mode.
 */
bool st_lookahead_finds_handler(const struct st_calls *calls)
{
    struct lookahead ahead;
    if (!start(&ahead, calls)) {
        return false;
    }
    bool asks = false;
    bool swaps = false;
    bool acknowledges = false;
    bool loads = false;
    bool writes_epc = false;
    do {
        asks |= ahead.exit->reads_trap_csr && ahead.depth <= 1 && !writes_epc;
        swaps |= ahead.exit->reads_scratch && ahead.depth <= 1 && !writes_epc;
        acknowledges |= ahead.exit->may_acknowledge;
        loads |= ahead.exit->loads;
        writes_epc |= ahead.exit->writes_epc;
        if (ahead.exit->kind == ST_EXIT_TRAP_RETURN) {
            return asks || ((acknowledges || !loads) && (swaps || !writes_epc));
        }
    } while (take_step(&ahead) == STEP_INNER);
    return false;
}

const struct st_trace_file *st_lookahead_program(const struct st_calls *calls)
{
    struct lookahead ahead;
    bool goes_on = start(&ahead, calls);
    ahead.budget = PROGRAM_LOOKAHEAD;
    while (goes_on) {
        const struct st_block_exit *from = ahead.exit;
        struct st_code_owner owner = st_calls_owner(calls, (uint32_t)(from - calls->exits.items));
        if (!owner.is_ambiguous) {
            return st_owner_has_rival(owner) ? owner.file : NULL;
        }
        goes_on = advance(&ahead) && !is_trapped(&ahead, from);
    }
    return NULL;
}

size_t st_lookahead_returns(const struct st_calls *calls, uint64_t returns[ST_MOST_RETURNS_AHEAD])
{
    struct lookahead ahead;
    size_t count = 0;
    if (!start(&ahead, calls)) {
        return 0;
    }
    for (enum step step;
         count < ST_MOST_RETURNS_AHEAD && (step = take_step(&ahead)) != STEP_LOST;) {
        if (step == STEP_OUTER_RETURN) {
            returns[count++] = place_of(&ahead)->pc;
        }
    }
    return count;
}

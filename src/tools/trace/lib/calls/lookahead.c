/* Looking ahead in the trace, to settle what the instructions so far leave open. */
#include "tools/trace/lib/calls/state.h"

#define MOST_NESTED 128

struct scout {
    const struct st_calls *calls;
    const struct st_batch *batch;
    size_t at;
    size_t budget;
    const struct st_call_site *site; /* the block that it has reached */
    bool has_trap;                   /* the trace told of one before that block */

    uint64_t returns[MOST_NESTED]; /* of the calls that it has passed */
    size_t depth;
};

/* Moves to the hart's next block. False at the end of what can be seen. */
static bool advance(struct scout *scout)
{
    const struct st_calls *calls = scout->calls;
    scout->has_trap = false;
    for (scout->at++; scout->at >= scout->batch->block_count; scout->at = 0) {
        scout->has_trap |= scout->batch->trap != NULL;
        do {
            if (++scout->batch == calls->batches + calls->batch_count) {
                return false;
            }
        } while (scout->batch->hart != calls->batches->hart);
    }
    scout->site = &calls->sites.items[scout->batch->blocks[scout->at]];
    return --scout->budget > 0;
}

static bool start(struct scout *scout, const struct st_calls *calls)
{
    if (calls->batch_count == 0 || calls->block_at >= calls->batches->block_count) {
        return false;
    }
    scout->calls = calls;
    scout->batch = calls->batches;
    scout->at = calls->block_at;
    scout->budget = ST_CALLS_LOOKAHEAD;
    scout->site = &calls->sites.items[scout->batch->blocks[scout->at]];
    scout->depth = 0;
    return true;
}

static const struct st_call_place *place_of(const struct scout *scout)
{
    return &scout->calls->places.items[scout->site->first];
}

static bool is_trapped(const struct scout *scout, const struct st_call_site *from)
{
    bool is_direct = from->exit < ST_LEAVES_INDIRECT_JUMP;
    return scout->has_trap ||
           (is_direct ? !st_site_reaches(from, scout->site->first) : place_of(scout)->is_vector);
}

/* Like advance, but it passes over traps for as long as none is known to switch stacks. */
static bool advance_in_thread(struct scout *scout)
{
    const struct st_call_site *from = scout->site;
    bool goes_on = advance(scout);
    if (!goes_on || !is_trapped(scout, from)) {
        return goes_on;
    }
    for (goes_on = !scout->calls->traps_switch; goes_on;) {
        const struct st_call_site *last = scout->site;
        goes_on = !scout->calls->places.items[last->last].switches && advance(scout);
        if (goes_on && last->exit == ST_LEAVES_TRAP_RETURN && !is_trapped(scout, last)) {
            return from->exit >= ST_LEAVES_INDIRECT_JUMP ||
                   st_site_reaches(from, scout->site->first);
        }
    }
    return false;
}

enum step {
    STEP_INNER,
    STEP_OUTER_RETURN, /* of a frame that was open at the start */
    STEP_LOST,
};

static enum step take_step(struct scout *scout)
{
    const struct st_call_site *from = scout->site;
    if (from->exit >= ST_LEAVES_TRAP_RETURN || !advance_in_thread(scout)) {
        return STEP_LOST;
    }
    const struct st_call_place *to = place_of(scout);
    bool is_expected = scout->depth > 0 && scout->returns[scout->depth - 1] == to->pc;

    switch (from->exit) {
    case ST_LEAVES_CALL:
    case ST_LEAVES_INDIRECT_CALL:
        if (scout->depth == MOST_NESTED) {
            return STEP_LOST;
        }
        scout->returns[scout->depth] = from->next_pc;
        scout->depth += st_site_calls(from, to);
        return STEP_INNER;
    case ST_LEAVES_BY_T0:
        scout->depth -= is_expected;
        return STEP_INNER;
    case ST_LEAVES_RETURN:
        if (scout->calls->places.items[from->last].switches || (scout->depth && !is_expected)) {
            return STEP_LOST;
        }
        scout->depth -= is_expected;
        return is_expected ? STEP_INNER : STEP_OUTER_RETURN;
    case ST_LEAVES_SWAP:
        return STEP_LOST;
    default:
        return STEP_INNER;
    }
}

/*
 * A handler ends in mret or sret, and has asked about the trap, swapped stacks or left the epc
 * alone. But code that restores registers and quells no interrupt is the way back to user mode.
 */
bool st_lookahead_finds_handler(const struct st_calls *calls)
{
    struct scout scout;
    if (!start(&scout, calls)) {
        return false;
    }
    bool asks = false;
    bool swaps = false;
    bool quells = false;
    bool loads = false;
    bool writes_epc = false;
    do {
        asks |= scout.site->reads_trap_csr && scout.depth <= 1 && !writes_epc;
        swaps |= scout.site->reads_scratch && scout.depth <= 1 && !writes_epc;
        quells |= scout.site->may_quell;
        loads |= scout.site->loads;
        writes_epc |= scout.site->writes_epc;
        if (scout.site->exit == ST_LEAVES_TRAP_RETURN) {
            return asks || ((quells || !loads) && (swaps || !writes_epc));
        }
    } while (take_step(&scout) == STEP_INNER);
    return false;
}

size_t st_lookahead_returns(const struct st_calls *calls, uint64_t returns[ST_MOST_SCOUTED])
{
    struct scout scout;
    size_t count = 0;
    if (!start(&scout, calls)) {
        return 0;
    }
    for (enum step step; count < ST_MOST_SCOUTED && (step = take_step(&scout)) != STEP_LOST;) {
        if (step == STEP_OUTER_RETURN) {
            returns[count++] = place_of(&scout)->pc;
        }
    }
    return count;
}

/* What each way of leaving a block does to the stack. */
#include "tools/trace/lib/calls/frames.h"

/* Zcmp and Zcmt reuse the encodings of c.fsdsp, so only a jump in the trace gives them away. */
#define IS_POP_RETURN(bits) (((bits)&0xfd03) == 0xbc02)
#define IS_TABLE_JUMP(bits) (((bits)&0xfc03) == 0xa002)
#define TABLE_INDEX(bits) ((bits) >> 2 & 0xff)
#define FIRST_TABLE_CALL 32

#define GAP_FRAMES 64 /* how far down a stack we look after a gap */
#define GAP_BYTES 32  /* how far past a return address the first instruction shown may lie */

static uint32_t number_of(const struct st_calls *calls, const struct st_call_place *place)
{
    return (uint32_t)(place - calls->places.items);
}

/* Closes the innermost trap's frame, and returns it. */
static struct st_open_call close_trap(struct st_calls *calls, struct st_hart_state *hart)
{
    while (!st_top(hart->context)->is_trap) {
        st_close_frame(calls, hart, hart->context, ST_CALL_IS_UNWOUND);
    }
    return *st_close_frame(calls, hart, hart->context, ST_CALL_IS_SILENT);
}

/* One trap ends and the next comes at once. No other code has run, so no stack need be chosen. */
static void chain_trap(struct st_calls *calls, struct st_hart_state *hart, struct st_call_place *to,
                       unsigned flags)
{
    struct st_open_call frame = close_trap(calls, hart);
    st_emit_event(calls, hart, hart->context, ST_CALL_RESUME, 0);
    frame.symbol = to->symbol;
    frame.function = st_function_of(calls, to);
    frame.is_tail = false;
    st_open_frame(calls, hart, hart->context, frame, ST_CALL_TRAP, flags);
}

void st_calls_enter_trap(struct st_calls *calls, struct st_hart_state *hart,
                         struct st_call_place *to)
{
    unsigned flags = (hart->trap.is_interrupt ? ST_CALL_IS_INTERRUPT : 0) |
                     (hart->trap.has_cause ? ST_CALL_HAS_CAUSE : 0);
    to->is_vector = true;
    calls->to = to->pc;
    if (hart->is_deferred && calls->exits.items[hart->exit].kind == ST_EXIT_TRAP_RETURN) {
        chain_trap(calls, hart, to, flags);
        return;
    }

    struct st_open_call frame = st_frame_at(calls, hart, to, hart->trap.epc | 1, hart->exit);
    frame.is_trap = true;
    frame.is_pending = hart->is_deferred;
    st_open_frame(calls, hart, hart->context, frame, ST_CALL_TRAP, flags);
}

/* The trace went from the exit to a handler and did not say so. */
static void infer_trap(struct st_calls *calls, struct st_hart_state *hart, uint32_t number,
                       struct st_call_place *to)
{
    const struct st_block_exit *exit = &calls->exits.items[number];
    struct st_call_place *target = &calls->places.items[exit->target];
    calls->to = target->pc;
    if (exit->kind == ST_EXIT_CALL) {
        st_call(calls, hart, number, target);
    } else if (exit->kind == ST_EXIT_JUMP) {
        st_continue_at(calls, hart, target, 0);
    }

    bool has_jumped = exit->kind == ST_EXIT_CALL || exit->kind == ST_EXIT_JUMP;
    uint64_t epc = has_jumped ? target->pc : exit->last_pc;
    struct st_open_call frame = st_frame_at(calls, hart, to, epc | 1, number);
    frame.is_trap = to->is_vector = true;
    frame.is_pending = !has_jumped;
    calls->to = to->pc;
    st_open_frame(calls, hart, hart->context, frame, ST_CALL_TRAP, 0);
}

/* Whether a jump that could go anywhere was in fact interrupted. */
static bool is_handler(const struct st_calls *calls, struct st_call_place *to, bool may_look_ahead)
{
    if (!to->is_vector && !to->has_looked_ahead && may_look_ahead && !calls->options.has_traps) {
        to->has_looked_ahead = true;
        to->is_vector = st_lookahead_finds_handler(calls);
    }
    return to->is_vector;
}

/* How many frames are left if the hart has come back to one of them; else 0. */
static size_t frames_after_gap(const struct st_context *context, const struct st_block_exit *exit,
                               const struct st_call_place *to)
{
    const struct st_open_call *frames = context->frames.items;
    size_t count = context->frames.count;
    for (size_t i = count - 1; i > 0 && count - i <= GAP_FRAMES && !to->is_entry; i--) {
        if (to->symbol ? frames[i - 1].symbol == to->symbol
                       : to->pc + 1 - frames[i].return_addr < GAP_BYTES &&
                             to->pc - exit->next_pc >= GAP_BYTES) {
            return i;
        }
    }
    return 0;
}

/* After a gap, or code whose bits are unknown, all that is sure is where the hart is now. */
static void guess_after_gap(struct st_calls *calls, struct st_hart_state *hart, uint32_t number,
                            struct st_call_place *to)
{
    const struct st_block_exit *exit = &calls->exits.items[number];
    struct st_context *context = hart->context;
    const struct st_open_call *top = st_top(context);
    if (to->symbol && (to->is_borrowed || to->symbol == top->symbol)) {
        return;
    }

    size_t count = frames_after_gap(context, exit, to);
    bool is_booting = context->frames.count == 1 && !top->symbol;
    if (top->return_addr == to->pc) {
        st_close_frame(calls, hart, context, 0);
    } else if (count > 0) {
        st_unwind(calls, hart, context, count + 1, ST_CALL_IS_GUESSED);
        if (st_top(context)->is_trap) {
            st_close_frame(calls, hart, context, ST_CALL_IS_SILENT);
            st_emit_event(calls, hart, context, ST_CALL_RESUME, ST_CALL_IS_GUESSED);
        } else {
            st_close_frame(calls, hart, context, ST_CALL_IS_GUESSED);
        }
    } else if (exit->kind == ST_EXIT_UNKNOWN && to->is_entry && !is_booting) {
        st_open_frame(calls, hart, context, st_frame_at(calls, hart, to, ST_NO_RETURN, number),
                      ST_CALL, ST_CALL_IS_GUESSED);
    } else {
        st_continue_at(calls, hart, to, is_booting ? 0 : ST_CALL_IS_GUESSED);
    }
}

/* A jump that an interrupt hid takes effect where its thread goes on.
 * NOLINTBEGIN(misc-no-recursion) */
static void land(struct st_calls *calls, struct st_hart_state *hart, struct st_open_call left,
                 struct st_call_place *to, struct st_call_place *by, bool is_trap_return)
{
    if (st_calls_land(calls, hart, &left, to, by, is_trap_return)) {
        hart->from = calls->exits.items[left.exit].last_pc;
        st_calls_transfer(calls, hart, left.exit, to, true);
    } else {
        st_continue_at(calls, hart, to, 0);
    }
}

/* Whether it is at or just past the instruction that the innermost trap came from. */
static bool follows_trap(const struct st_calls *calls, const struct st_context *context,
                         const struct st_call_place *to)
{
    const struct st_open_call *frame = st_top(context);
    while (!frame->is_trap) {
        frame--;
    }
    if (frame->exit == ST_CALLS_NONE) {
        return false;
    }
    const struct st_block_exit *exit = &calls->exits.items[frame->exit];
    return to->pc == exit->last_pc || to->pc == exit->next_pc;
}

static void end_trap(struct st_calls *calls, struct st_hart_state *hart, struct st_call_place *to,
                     bool is_sure)
{
    if (!is_sure && is_handler(calls, to, !follows_trap(calls, hart->context, to))) {
        chain_trap(calls, hart, to, 0);
        return;
    }
    struct st_open_call left = close_trap(calls, hart);
    bool has_exit = left.exit != ST_CALLS_NONE;
    land(calls, hart, left, to,
         has_exit ? &calls->places.items[calls->exits.items[left.exit].last] : NULL, true);
}

static void return_from_trap(struct st_calls *calls, struct st_hart_state *hart, uint32_t number,
                             struct st_call_place *to, bool is_sure)
{
    const struct st_block_exit *exit = &calls->exits.items[number];
    const struct st_open_call *top = st_top(hart->context);
    bool is_inside = to->is_borrowed || (to->symbol == top->symbol && to->symbol && !to->is_entry);

    /* A kernel may switch threads by a call and mret. */
    bool returns = top->return_addr == to->pc && !st_place_starts_function(to);
    if (hart->context->trap_count > 0 && !returns) {
        end_trap(calls, hart, to, is_sure);
    } else if (!is_sure && !returns && is_handler(calls, to, true)) {
        infer_trap(calls, hart, number, to);
    } else if (!returns && (to->pc == exit->next_pc || (is_inside && calls->waiting.count == 0))) {
        st_continue_at(calls, hart, to, 0); /* it only changes the privilege level */
    } else {
        land(calls, hart,
             *st_close_frame(calls, hart, hart->context, returns ? 0 : ST_CALL_IS_UNWOUND), to,
             &calls->places.items[exit->last], true);
    }
}

static void follow_return(struct st_calls *calls, struct st_hart_state *hart, uint32_t number,
                          struct st_call_place *to, bool is_sure)
{
    const struct st_open_call *top = st_top(hart->context);
    struct st_call_place *by = &calls->places.items[calls->exits.items[number].last];
    bool is_guessed = top->return_addr == ST_NO_RETURN && top->exit != ST_CALLS_NONE;
    if (is_guessed && !top->is_trap && !to->is_vector) {
        st_close_frame(calls, hart, hart->context, 0);
        st_continue_at(calls, hart, to, ST_CALL_IS_GUESSED);
        return;
    }
    if (top->return_addr != to->pc) {
        if (!is_sure && is_handler(calls, to, to->caller == ST_CALLS_NONE)) {
            infer_trap(calls, hart, number, to);
            return;
        }
        /* A long jump within a function may go through ra; a signal's handler returns to a stub. */
        bool is_inside = to->symbol && to->symbol == top->symbol && !to->is_entry;
        if (to->caller == ST_CALLS_NONE && !by->switches && (is_inside || top->is_trap)) {
            return;
        }
    }
    land(calls, hart, *st_close_frame(calls, hart, hart->context, 0), to, by, false);
}

/* The exit cannot go there. */
static void follow_stray(struct st_calls *calls, struct st_hart_state *hart, uint32_t number,
                         struct st_call_place *to, bool is_sure)
{
    const struct st_block_exit *exit = &calls->exits.items[number];
    const struct st_open_call *top = st_top(hart->context);
    bool may_jump = is_sure || !to->is_vector;
    if (calls->options.has_gaps) {
        if (exit->kind == ST_EXIT_CALL) {
            st_call(calls, hart, number, &calls->places.items[exit->target]);
        }
        guess_after_gap(calls, hart, number, to);
    } else if (IS_POP_RETURN(exit->bits) && top->return_addr == to->pc) {
        st_close_frame(calls, hart, hart->context, 0);
    } else if (IS_TABLE_JUMP(exit->bits) && may_jump &&
               TABLE_INDEX(exit->bits) >= FIRST_TABLE_CALL) {
        st_call(calls, hart, number, to);
    } else if (is_sure || (IS_TABLE_JUMP(exit->bits) && may_jump)) {
        st_continue_at(calls, hart, to, 0);
    } else if (exit->kind == ST_EXIT_ECALL && top->is_trap && !to->is_vector && !to->is_entry &&
               !calls->has_trap_returns) {
        end_trap(calls, hart, to, true); /* sigreturn, in a trace of user code alone */
    } else {
        infer_trap(calls, hart, number, to);
    }
}

static void follow_indirect(struct st_calls *calls, struct st_hart_state *hart, uint32_t number,
                            struct st_call_place *to, bool is_sure)
{
    enum st_exit_kind kind = calls->exits.items[number].kind;
    struct st_context *context = hart->context;
    bool is_expected = st_top(context)->return_addr == to->pc;
    if (kind == ST_EXIT_BY_T0 && is_expected) {
        st_close_frame(calls, hart, context, 0);
        st_continue_at(calls, hart, to, 0);
    } else if (!is_sure && is_handler(calls, to, context->trap_count == 0)) {
        infer_trap(calls, hart, number, to);
    } else if (kind == ST_EXIT_INDIRECT_JUMP || kind == ST_EXIT_BY_T0) {
        /* No tail call goes to where another function has made a call. */
        bool goes_back = to->caller != ST_CALLS_NONE && to->symbol && !to->is_entry &&
                         !to->is_borrowed && to->symbol != st_top(context)->symbol;
        if (goes_back) {
            follow_return(calls, hart, number, to, true);
        } else {
            st_continue_at(calls, hart, to, 0);
        }
    } else {
        if (kind == ST_EXIT_SWAP && is_expected) {
            st_close_frame(calls, hart, context, 0);
        }
        st_call(calls, hart, number, to);
    }
}

void st_calls_transfer(struct st_calls *calls, struct st_hart_state *hart, uint32_t number,
                       struct st_call_place *to, bool is_sure)
{
    const struct st_block_exit *exit = &calls->exits.items[number];
    bool has_gaps = calls->options.has_gaps;
    if (exit->kind < ST_EXIT_INDIRECT_JUMP) {
        if (!st_exit_reaches(exit, number_of(calls, to))) {
            follow_stray(calls, hart, number, to, is_sure);
        } else if (exit->kind == ST_EXIT_CALL) {
            st_call(calls, hart, number, to);
        } else {
            st_continue_at(calls, hart, to, 0);
        }
    } else if (exit->kind == ST_EXIT_UNKNOWN || (has_gaps && exit->kind == ST_EXIT_RETURN)) {
        guess_after_gap(calls, hart, number, to);
    } else if (exit->kind == ST_EXIT_RETURN) {
        follow_return(calls, hart, number, to, is_sure);
    } else if (exit->kind == ST_EXIT_TRAP_RETURN) {
        calls->has_trap_returns = true;
        return_from_trap(calls, hart, number, to, is_sure);
    } else {
        follow_indirect(calls, hart, number, to,
                        is_sure || has_gaps || exit->constant_target == to->pc);
    }
}
/* NOLINTEND(misc-no-recursion) */

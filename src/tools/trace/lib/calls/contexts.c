/*
 * Which stack goes on, after a trap's end or a return that may have switched stacks.
 *
 * A suspended context keeps its call stack until execution returns to its top frame. That frame's
 * return address narrows the choice; then sp does if the trace has it; then the returns that
 * follow.
 */
#include "tools/trace/lib/calls/frames.h"

#define SEARCHED_FRAMES 64 /* of each waiting stack, for a return that nothing expects */
#define NOT_FOUND SIZE_MAX

/* How well an address suits a waiting stack. */
enum fit {
    FIT_NONE,
    FIT_POSSIBLE, /* an interrupted indirect jump could have gone there */
    FIT_NEAR,     /* the instruction that trapped is run again, or skipped */
    FIT_EXACT,
};

struct landing {
    struct st_calls *calls;
    struct st_hart_state *hart;
    struct st_call_place *to;
    struct st_call_place *by; /* the return, or the instruction that trapped; may be NULL */
    bool is_trap_return;

    uint64_t returns[ST_MOST_RETURNS_AHEAD];
    size_t return_count;
    bool has_looked_ahead;
};

static void stop_waiting(struct st_calls *calls, size_t at)
{
    struct st_context **items = calls->waiting.items;
    calls->waiting_frames -= items[at]->frames.count;
    memmove(items + at, items + at + 1, (--calls->waiting.count - at) * sizeof(void *));
}

void st_calls_end_context(struct st_calls *calls, const struct st_hart_state *hart,
                          struct st_context *context)
{
    st_unwind(calls, hart, context, 0, ST_CALL_IS_SILENT);
    calls->has_failed |= !st_vec_push(&calls->free_slots, context->slot);
    st_vec_free(&context->frames);
    st_map_free(&context->callers);
    free(context);
}

static void start_waiting(struct st_calls *calls, const struct st_hart_state *hart,
                          struct st_context *context)
{
    while (calls->waiting.count >= ST_MAX_WAITING || calls->waiting_frames > ST_MAX_CALL_DEPTH) {
        struct st_context *oldest = calls->waiting.items[0];
        stop_waiting(calls, 0);
        st_calls_end_context(calls, hart, oldest);
    }
    if (context->frames.count > 0 && st_vec_push(&calls->waiting, context)) {
        calls->waiting_frames += context->frames.count;
    } else {
        st_calls_end_context(calls, hart, context);
    }
}

static struct st_context *new_context(struct st_calls *calls)
{
    struct st_context *context = calloc(1, sizeof *context);
    if (!context || !st_vec_reserve(&context->frames, 2)) {
        calls->has_failed = true;
        free(context);
        return NULL;
    }
    context->number = calls->context_count++;
    context->successor = ST_CALLS_NONE;
    context->slot = calls->free_slots.count ? calls->free_slots.items[--calls->free_slots.count]
                                            : calls->slot_count++;
    return context;
}

static void open_root(struct st_calls *calls, struct st_hart_state *hart, struct st_call_place *at,
                      unsigned flags)
{
    struct st_open_call root = st_frame_at(calls, hart, at, ST_NO_RETURN, ST_CALLS_NONE);
    st_open_frame(calls, hart, hart->context, root, ST_CALL_RESUME, ST_CALL_IS_ROOT | flags);
}

void st_calls_start(struct st_calls *calls, struct st_hart_state *hart, struct st_call_place *at)
{
    hart->context = new_context(calls);
    hart->from = calls->to = at->pc;
    if (hart->context) {
        open_root(calls, hart, at, ST_CALL_IS_SILENT);
    }
}

static void switch_to(const struct landing *landing, struct st_context *context, unsigned flags)
{
    struct st_context *old = landing->hart->context;
    landing->hart->context = context;
    old->successor = flags & ST_CALL_IS_GUESSED ? old->successor : context->number;
    landing->calls->traps_switch |= old->left.is_trap;
    landing->calls->last_trap_switched |=
        old->left.is_trap && !(landing->by && landing->by->switches);
    landing->calls->has_kernel_stacks |= !landing->is_trap_return && old->trap_count > 0;
    if (landing->by) {
        landing->by->switches = true;
    }
    start_waiting(landing->calls, landing->hart, old);
}

static void switch_to_waiting(const struct landing *landing, size_t at, unsigned flags)
{
    struct st_context *context = landing->calls->waiting.items[at];
    stop_waiting(landing->calls, at);
    switch_to(landing, context, flags);
    st_emit_event(landing->calls, landing->hart, context, ST_CALL_RESUME,
                  ST_CALL_IS_SWITCH | flags);
}

static enum fit fit_of_pending(const struct landing *landing, const struct st_context *context)
{
    const struct st_call_place *to = landing->to;
    const struct st_block_exit *exit = &landing->calls->exits.items[context->left.exit];
    const struct st_open_call *top = st_top(context);
    bool may_start = to->is_entry || !to->symbol;
    switch (exit->kind) {
    case ST_EXIT_RETURN:
        return top->return_addr == to->pc ? FIT_EXACT : FIT_NONE;
    case ST_EXIT_BY_T0:
    case ST_EXIT_INDIRECT_JUMP:
        return may_start || to->symbol == top->symbol || to->is_borrowed ||
                       top->return_addr == to->pc
                   ? FIT_POSSIBLE
                   : FIT_NONE;
    case ST_EXIT_INDIRECT_CALL:
    case ST_EXIT_SWAP:
        return may_start || to->is_borrowed ? FIT_POSSIBLE : FIT_NONE;
    case ST_EXIT_TRAP_RETURN:
        return FIT_NONE;
    default:
        if (st_exit_reaches(exit, (uint32_t)(to - landing->calls->places.items))) {
            return FIT_EXACT;
        }
        /* Some logs leave out the instruction that trapped. */
        return to->pc == exit->last_pc || (to->pc - exit->next_pc <= 4 && !to->is_entry) ? FIT_NEAR
                                                                                         : FIT_NONE;
    }
}

static enum fit fit_of(const struct landing *landing, const struct st_context *context)
{
    const struct st_open_call *left = &context->left;
    uint64_t pc = landing->to->pc;
    uint64_t sp = landing->hart->sp;
    if (context->frames.count == 0 || (sp && left->sp && sp != left->sp)) {
        return FIT_NONE;
    }
    if (!left->is_trap) {
        bool starts_thread = landing->is_trap_return && st_place_starts_function(landing->to);
        return left->return_addr == pc && !starts_thread ? FIT_EXACT : FIT_NONE;
    }
    if (!landing->is_trap_return) {
        return FIT_NONE;
    }
    if (left->is_pending) {
        return fit_of_pending(landing, context);
    }
    uint64_t past = pc - (left->return_addr - 1);
    const struct st_block_exit *exit =
        left->exit == ST_CALLS_NONE ? NULL : &landing->calls->exits.items[left->exit];
    bool follows_ecall = exit && exit->kind == ST_EXIT_ECALL && pc == exit->next_pc;
    return past == 0 || follows_ecall            ? FIT_EXACT
           : past <= 4 && !landing->to->is_entry ? FIT_NEAR
                                                 : FIT_NONE;
}

/* How many of the coming returns the stack predicts; ST_MOST_RETURNS_AHEAD more if it misses none.
 */
static unsigned predicted_returns(struct landing *landing, const struct st_context *context)
{
    if (!landing->has_looked_ahead) {
        landing->return_count = st_lookahead_returns(landing->calls, landing->returns);
        landing->has_looked_ahead = true;
    }

    size_t depth = context->frames.count;
    unsigned right = 0;
    if (context->left.is_pending) {
        const struct st_block_exit *exit = &landing->calls->exits.items[context->left.exit];
        depth -= exit->kind > ST_EXIT_SWAP && st_top(context)->return_addr == landing->to->pc;
        if (exit->kind == ST_EXIT_INDIRECT_CALL && landing->return_count > 0 &&
            st_exit_calls(exit, landing->to) && landing->returns[right++] != exit->next_pc) {
            return 0;
        }
    }
    for (; right < landing->return_count && depth > 0; right++) {
        uint64_t expected = context->frames.items[--depth].return_addr;
        if (expected & 1) {
            break;
        }
        if (expected != landing->returns[right]) {
            return right;
        }
    }
    return ST_MOST_RETURNS_AHEAD + right;
}

struct stack_choice {
    size_t at; /* among those that wait; their count stands for the hart's own stack */
    unsigned score;
    bool is_tied;
};

/*
 * Among equals, a scheduler is taken to repeat itself, and else to pick the stack that has waited
 * longest. But the hart keeps its stack where nothing suggests a switch.
 */
static bool wins_tie(const struct landing *landing, const struct st_context *context)
{
    const struct st_context *own = landing->hart->context;
    if (context != own) {
        return context->number == own->successor;
    }
    return !(landing->by && landing->by->switches) && !landing->calls->last_trap_switched;
}

static struct stack_choice choose(struct landing *landing)
{
    const struct st_calls *calls = landing->calls;
    struct stack_choice best = {.at = NOT_FOUND};
    for (size_t at = 0; at <= calls->waiting.count; at++) {
        bool is_own = at == calls->waiting.count;
        const struct st_context *context =
            is_own ? landing->hart->context : calls->waiting.items[at];
        enum fit fit = fit_of(landing, context);
        if (fit == FIT_NONE) {
            continue;
        }
        if (is_own && best.at == NOT_FOUND && fit != FIT_POSSIBLE) {
            return (struct stack_choice){.at = at};
        }

        unsigned predicted = predicted_returns(landing, context);
        unsigned score = predicted * (FIT_EXACT + 1) + fit;
        if (score > best.score && (predicted > 0 || fit != FIT_POSSIBLE)) {
            best = (struct stack_choice){.at = at, .score = score};
        } else if (score == best.score) {
            best = (struct stack_choice){wins_tie(landing, context) ? at : best.at, score, true};
        }
    }
    return best;
}

/* The frame that a longjmp or an exception goes back to, among the innermost `limit`. */
static size_t find_frame(const struct landing *landing, const struct st_context *context,
                         size_t limit)
{
    const struct st_call_place *to = landing->to;
    const struct st_open_call *frames = context->frames.items;
    size_t count = context->frames.count;
    uint64_t sp = landing->hart->sp;
    if (st_place_starts_function(to) || (to->is_entry && to->caller == ST_CALLS_NONE)) {
        return NOT_FOUND;
    }

    uint64_t caller = st_map_get(&context->callers, (uint64_t)(to - landing->calls->places.items));
    caller = caller ? caller : to->called_from;
    size_t depth = (size_t)(caller >> 32) - 1;
    if (!sp && depth < count && st_calling_frame(context, depth) == caller) {
        return depth;
    }
    for (size_t i = count; i-- > 0 && count - i <= limit;) {
        const struct st_open_call *callee = i + 1 < count ? &frames[i + 1] : &context->left;
        bool is_alive = !sp || !frames[i].sp || sp < frames[i].sp || i == 0;
        bool matches = to->symbol ? frames[i].symbol == to->symbol : sp && callee->sp == sp;
        if (is_alive && (matches || callee->return_addr == to->pc)) {
            return i;
        }
    }
    return NOT_FOUND;
}

/*
 * An earlier guess between two stacks was wrong: the frames from `first` on are not those of
 * `other`, but those of the hart's stack, which is the one that still waits.
 */
static void trade_frames(const struct landing *landing, struct st_context *other, size_t first)
{
    struct st_calls *calls = landing->calls;
    struct st_context *own = landing->hart->context;
    for (size_t i = first; i < other->frames.count; i++) {
        struct st_open_call frame = other->frames.items[i];
        if (i == first) {
            frame.return_addr = own->left.return_addr;
            frame.exit = own->left.exit;
        }
        st_open_frame(calls, landing->hart, own, frame, frame.is_trap ? ST_CALL_TRAP : ST_CALL,
                      ST_CALL_IS_SILENT);
    }
    own->left = other->left;
    calls->waiting_frames -= other->frames.count - first;
    st_unwind(calls, landing->hart, other, first, ST_CALL_IS_SILENT);
}

static bool mend_guess(const struct landing *landing)
{
    const struct st_calls *calls = landing->calls;
    const struct st_context *own = landing->hart->context;
    for (size_t at = 0; at < calls->waiting.count && !own->left.is_trap; at++) {
        struct st_context *other = calls->waiting.items[at];
        size_t count = other->frames.count;
        for (size_t i = count - 1; i > 0 && count - i <= SEARCHED_FRAMES; i--) {
            const struct st_open_call *frame = &other->frames.items[i];
            if (frame->return_addr == landing->to->pc) {
                struct landing plain = *landing;
                plain.by = NULL; /* the return itself switches nothing */
                trade_frames(landing, other, i);
                switch_to_waiting(&plain, at, ST_CALL_IS_GUESSED);
                return true;
            }
        }
    }
    return false;
}

static bool jump_to_waiting(const struct landing *landing)
{
    struct st_calls *calls = landing->calls;
    for (size_t at = calls->waiting.count; at-- > 0;) {
        struct st_context *other = calls->waiting.items[at];
        size_t frame = find_frame(landing, other, SEARCHED_FRAMES);
        if (frame != NOT_FOUND) {
            calls->waiting_frames -= other->frames.count - frame - 1;
            st_unwind(calls, landing->hart, other, frame + 1, ST_CALL_IS_SILENT);
            switch_to_waiting(landing, at, ST_CALL_IS_GUESSED);
            return true;
        }
    }
    return false;
}

/*
 * Whether an mret or sret leaves its frames for good. Outside a trap it does if it has not saved
 * sp: that is how a kernel starts, and how it starts a process. In a system call it does if it goes
 * to the start of a program, and traps do not switch stacks: that is exec.
 */
static bool restarts(const struct landing *landing)
{
    const struct st_calls *calls = landing->calls;
    const struct st_open_call *left = &landing->hart->context->left;
    const struct st_call_place *to = landing->to;
    if (!landing->is_trap_return || !left->is_trap) {
        return landing->is_trap_return && !left->has_saved_sp;
    }
    return calls->has_kernel_stacks && left->exit != ST_CALLS_NONE &&
           calls->exits.items[left->exit].kind == ST_EXIT_ECALL &&
           (!to->symbol || st_trace_program_starts_at(calls->options.program, to->pc));
}

/* No stack waits for this address. */
static void land_unexpected(const struct landing *landing)
{
    struct st_calls *calls = landing->calls;
    struct st_hart_state *hart = landing->hart;
    struct st_context *own = hart->context;

    /* The child of a fork returns through frames that only its parent has. */
    if (restarts(landing) || (own->has_restarted && own->frames.count == 0 && !own->left.is_trap &&
                              !(landing->by && landing->by->switches))) {
        st_unwind(calls, hart, own, 0, ST_CALL_IS_UNWOUND);
        open_root(calls, hart, landing->to, 0);
        own->has_restarted = true;
        own->program = st_owner_has_rival(landing->to->owner) ? landing->to->owner.file : NULL;
        return;
    }
    if (!st_place_starts_function(landing->to) && mend_guess(landing)) {
        return;
    }

    size_t frame = find_frame(landing, own, SIZE_MAX);
    if (frame != NOT_FOUND) {
        st_unwind(calls, hart, own, frame + 1, ST_CALL_IS_UNWOUND);
        if (own->left.is_trap) {
            st_emit_event(calls, hart, own, ST_CALL_RESUME, 0);
        }
    } else if (jump_to_waiting(landing)) {
        return;
    } else if (own->frames.count == 0) {
        open_root(calls, hart, landing->to, 0); /* its caller ran before the trace began */
    } else {
        struct st_context *context = new_context(calls);
        if (context) {
            switch_to(landing, context, 0);
            open_root(calls, hart, landing->to, ST_CALL_IS_SWITCH);
        }
    }
}

/* A trap just after a switch of stacks ends where that switch went, unless traps switch too. */
static bool hides_switch(const struct landing *landing, const struct st_open_call *left)
{
    const struct st_calls *calls = landing->calls;
    return landing->is_trap_return && left->is_pending && !calls->traps_switch &&
           calls->exits.items[left->exit].kind == ST_EXIT_RETURN && landing->by->switches;
}

bool st_calls_land(struct st_calls *calls, struct st_hart_state *hart, struct st_open_call *left,
                   struct st_call_place *to, struct st_call_place *by, bool is_trap_return)
{
    struct landing landing = {
        .calls = calls, .hart = hart, .to = to, .by = by, .is_trap_return = is_trap_return};
    struct st_context *own = hart->context;
    own->left = *left;

    struct stack_choice choice = hides_switch(&landing, left)
                                     ? (struct stack_choice){calls->waiting.count}
                                     : choose(&landing);
    unsigned flags = choice.is_tied ? ST_CALL_IS_GUESSED : 0;
    if (choice.at == NOT_FOUND && is_trap_return && left->is_pending && !to->is_entry &&
        calls->exits.items[left->exit].kind >= ST_EXIT_RETURN) {
        choice.at = calls->waiting.count; /* the return that the trap hid is the surprise */
    }

    if (choice.at == NOT_FOUND) {
        land_unexpected(&landing);
        return false;
    }
    if (choice.at < calls->waiting.count) {
        switch_to_waiting(&landing, choice.at, flags);
    } else if (left->is_trap) {
        calls->last_trap_switched = false;
        st_emit_event(calls, hart, own, ST_CALL_RESUME, flags);
    }
    if (st_owner_has_rival(to->owner)) {
        hart->context->program = to->owner.file;
    }
    *left = hart->context->left;
    return left->is_pending;
}

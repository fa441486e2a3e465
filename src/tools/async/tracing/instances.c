#include "tools/async/tracing/instance_table.h"

#include "base/must.h"
#include "rust/merged_polls.h"

#define THREAD_SHIFT 48 /* in a key, above a pointer */

struct st_instances *st_instances_new(uint64_t blocking_ns)
{
    struct st_instances *instances = st_xnew(struct st_instances);
    instances->blocking_ns = blocking_ns;
    instances->snapshot = 1;
    st_arena_init(&instances->arena);
    return instances;
}

void st_instances_free(struct st_instances *instances)
{
    if (instances) {
        ST_VEC_EACH (stack, &instances->stacks) {
            st_vec_free(stack);
        }
        st_vec_free(&instances->stacks);
        st_vec_free(&instances->task_polls);
        st_vec_free(&instances->open_polls);
        st_vec_free(&instances->blockers);
        st_vec_free(&instances->observers);
        st_map_free(&instances->wakes);
        st_map_free(&instances->unstarted);
        st_interner_free(&instances->threads);
        st_map_free(&instances->by_address);
        st_map_free(&instances->places);
        st_map_free(&instances->ended);
        st_map_free(&instances->shown);
        st_arena_free(&instances->arena);
        free(instances);
    }
}

static st_activations *stack_of(struct st_instances *instances, const struct st_moment *moment)
{
    uint64_t key[] = {moment->space, moment->thread};
    uint32_t number = st_intern(&instances->threads, &instances->arena, st_key_of(key));
    st_must(number != ST_NOT_INTERNED);
    st_must(st_vec_extend(&instances->stacks, number + 1));
    return &instances->stacks.items[number];
}

/* How many of the thread's activations can still be there when this one begins. */
static size_t depth_at(const st_activations *stack, const struct st_event *event)
{
    size_t depth = stack->count;
    for (; depth > 0; depth--) {
        const struct st_activation *top = &stack->items[depth - 1];
        const struct st_function *above = top->instance->function;
        bool shares_frame =
            (top->is_inlined && above != event->probe->function) || above == event->probe->holder;
        if (top->sp > event->sp || (top->sp == event->sp && shares_frame)) {
            break;
        }
    }
    return depth;
}

/* Without its leave, an activation may be long over. Only what lies in it is surely its child. */
static struct st_instance *parent_of(struct st_instances *instances, const st_activations *stack,
                                     const struct st_event *event)
{
    for (size_t depth = stack->count; depth > 0; depth--) {
        struct st_instance *above = stack->items[depth - 1].instance;
        if (above->coverage.leaves ||
            event->runtime_addr - above->runtime_addr < above->function->size) {
            return above;
        }
    }
    return &instances->top;
}

static bool is_valid_state(const struct st_function *function, int reading)
{
    return reading >= 0 && (uint32_t)reading < ST_COROUTINE_SUSPENDED + function->await_count;
}

static void take_state(struct st_instance *instance, int reading)
{
    const struct st_function *function = instance->function;
    bool is_async = function->kind == ST_FUNCTION_ASYNC;
    instance->state = is_async ? ST_STATE_SUSPENDED : ST_STATE_PENDING;
    bool awaits =
        is_async && is_valid_state(function, reading) && reading >= ST_COROUTINE_SUSPENDED;
    instance->await = awaits ? (uint32_t)reading - ST_COROUTINE_SUSPENDED + 1 : 0;
    instance->has_suspended |= awaits;
}

static struct st_poll_identity identify(const struct st_instance *instance,
                                        const struct st_instance *parent, int state,
                                        uint64_t return_addr)
{
    struct st_poll_context context = {
        .parent = parent->program == instance->program ? parent->future : NULL,
        .offset = instance->runtime_addr - parent->runtime_addr,
        .state = state >= ST_COROUTINE_SUSPENDED ? state : ST_ANY_STATE,
        .return_addr = return_addr,
    };
    return st_merged_identify(instance->program, instance->function, &context);
}

/*
 * A poll has entered code that may be merged. A parent that is resumed first polls what it had left
 * pending, so its state tells what that is. It tells nothing of a future that is new.
 */
static void name_entered(struct st_instance *instance, const st_activations *stack,
                         const struct st_event *event)
{
    bool is_new = instance->tally.polls == 0;
    if (!is_new && !instance->is_contested) {
        return;
    }
    struct st_instance *parent = instance->parent;
    uint64_t return_addr = event->caller ? event->probe->elf_addr + (uint64_t)event->caller : 0;
    struct st_poll_identity identity = identify(instance, parent, ST_READING_UNKNOWN, return_addr);
    const struct st_activation *above = stack->count > 1 ? st_vec_last(stack) - 1 : NULL;
    if (!is_new && identity.future->is_ambiguous && above && above->instance == parent) {
        identity.future = identify(instance, parent, above->state, return_addr).future;
    }
    st_instance_table_name(instance, is_new || !identity.future->is_ambiguous ? identity.future
                                                                              : instance->future);
    instance->is_contested = identity.is_contested;
    parent->has_contested |= identity.is_contested;
}

/* The state that a parent is suspended in tells which futures it has. */
static void name_children(struct st_instance *parent, int state)
{
    for (struct st_instance *child = parent->live; child; child = child->next) {
        const struct st_function *future =
            child->is_contested ? identify(child, parent, state, 0).future : NULL;
        if (future && !future->is_ambiguous) {
            st_instance_table_name(child, future);
        }
    }
    parent->has_contested = false;
}

/* Whether this poll is the first, or the next one after those that have been counted. */
static bool follows_on(const struct st_instances *instances, const struct st_instance *instance,
                       const struct st_event *event)
{
    const struct st_function *function = instance->function;
    const struct st_instance *parent = instance->parent;
    if (function->kind == ST_FUNCTION_ASYNC) {
        bool may_be_older = !instances->has_seen_start && !instances->has_gap;
        return is_valid_state(function, event->reading) &&
               (instance->tally.polls > 0 || event->reading == ST_COROUTINE_UNRESUMED ||
                may_be_older);
    }
    if (function->kind == ST_FUNCTION_SYNC) {
        return true;
    }

    /* A written future that is dropped unseen looks just like the next one at its address. */
    if (instance->tally.polls == 0) {
        return !instances->has_gap || (parent->function && parent->tally.polls != ST_POLLS_UNKNOWN);
    }
    return instance->coverage.drops || st_instance_table_is_awaited(instance);
}

/* The instance's activation is on top of the stack. */
static void begin_poll(struct st_instances *instances, struct st_instance *instance,
                       const st_activations *stack, const struct st_event *event)
{
    bool is_async = instance->function->kind == ST_FUNCTION_ASYNC;
    bool is_first = is_async ? event->reading == ST_COROUTINE_UNRESUMED
                             : instance->tally.polls == 1 &&
                                   (instances->has_seen_start || instance->parent->started_ns);
    instance->started_ns = is_first ? event->moment.time_ns : instance->started_ns;
    instance->entered_ns = event->moment.time_ns;
    instance->stack = (uint32_t)(stack - instances->stacks.items) + 1;
    take_state(instance, event->reading);
    instance->state = ST_STATE_RUNNING;
    st_tell_observers(instances, instance, ST_STEP_POLL_BEGINS, stack);

    instance->is_polled = true;
    instance->await = 0;
    instance->suspended_ns = 0;
    instance->has_suspended |= event->reading >= ST_COROUTINE_SUSPENDED;
}

static void enter(struct st_instances *instances, const struct st_plan *plan, st_activations *stack,
                  const struct st_event *event)
{
    const struct st_function *function = event->probe->function;
    uint64_t space = event->moment.space;
    struct st_instance *instance =
        st_instance_table_find(instances, space, function, event->runtime_addr);
    st_instance_table_unwind(instances, stack, depth_at(stack, event));
    if (instance) {
        st_instance_table_interrupt(instances, instance);
    }
    bool is_fresh = function->kind == ST_FUNCTION_ASYNC && event->reading == ST_COROUTINE_UNRESUMED;
    if (instance && ((is_fresh && instance->state != ST_STATE_UNRESUMED) ||
                     instance->state == ST_STATE_PANICKED)) {
        /* What is awaited cannot be cancelled while its parent lives on. */
        bool has_returned = instance->state != ST_STATE_PANICKED &&
                            instance->parent->tally.polls != ST_POLLS_UNKNOWN &&
                            st_instance_table_is_awaited(instance);
        instance->is_end_unseen = !instance->coverage.leaves;
        instance->started_ns = instance->suspended_ns = 0; /* it has ended at some time before */
        st_instance_table_finish(instances, instance,
                                 has_returned                 ? ST_STATE_RETURNED
                                 : instance->coverage.is_thin ? ST_STATE_ENDED
                                                              : ST_STATE_DROPPED);
        instance = NULL;
    }

    struct st_instance *parent = parent_of(instances, stack, event);
    bool is_outside = plan->has_root ? parent == &instances->top : stack->count == 0;
    if (!instance && is_outside && !st_plan_is_root(plan, function)) {
        return;
    }
    instance = instance ? instance
                        : st_instance_table_add(instances, plan, function, parent, space,
                                                event->runtime_addr);
    struct st_activation activation = {
        .instance = instance,
        .sp = event->sp,
        .entered_ns = event->moment.time_ns,
        .state = function->kind == ST_FUNCTION_ASYNC ? event->reading : ST_READING_UNKNOWN,
        .is_inlined = event->probe->is_inlined,
    };
    st_vec_add(stack, activation);
    st_instance_table_move(instance, parent);
    if (event->probe->wants_caller) {
        name_entered(instance, stack, event);
    }
    bool is_known =
        instance->tally.polls != ST_POLLS_UNKNOWN && follows_on(instances, instance, event);
    instance->tally.polls = is_known ? instance->tally.polls + 1 : ST_POLLS_UNKNOWN;
    instance->coverage = st_plan_coverage(plan, function);
    instance->coverage.drops &= instance->future == function;
    begin_poll(instances, instance, stack, event);
    if (instance->coverage.is_thin) {
        st_begin_thin_poll(instances, stack, event->moment.thread);
    }
}

static void note_blocker(struct st_instances *instances, const struct st_function *function,
                         uint64_t ns)
{
    ST_VEC_EACH (blocker, &instances->blockers) {
        if (blocker->function->name == function->name) {
            blocker->count++;
            blocker->longest_ns = st_max(blocker->longest_ns, ns);
            return;
        }
    }
    st_vec_add(&instances->blockers, (struct st_blocker){function, 1, ns});
}

void st_take_poll_time(struct st_instances *instances, st_activations *stack, uint64_t now_ns)
{
    const struct st_activation *activation = st_vec_last(stack);
    struct st_poll_counts *tally = &activation->instance->tally;
    uint64_t ns = now_ns - st_min(activation->entered_ns, now_ns);
    tally->poll_ns += ns;
    tally->longest_ns = st_max(tally->longest_ns, ns);
    if (!instances->blocking_ns || ns < instances->blocking_ns) {
        return;
    }
    tally->blocking++;
    st_open_poll_on(instances, stack)->function =
        NULL; /* if it is around this one, it is not to blame */
    if (stack->count > 1) {
        stack->items[stack->count - 2].has_blocked_below = true;
    }
    if (!activation->has_blocked_below) {
        note_blocker(instances, activation->instance->future, ns);
    }
}

/* The depth of the activation that a leave ends, or 0 if its entry was not seen. */
static size_t depth_of_leave(const st_activations *stack, const struct st_probe *probe, uint64_t sp)
{
    size_t depth = stack->count;
    for (; depth > 0; depth--) {
        const struct st_activation *at = &stack->items[depth - 1];
        if (at->instance->function == probe->function && at->is_inlined == probe->is_inlined &&
            (probe->is_inlined || at->sp == sp)) {
            break;
        }
    }
    return depth;
}

static void leave(struct st_instances *instances, st_activations *stack,
                  const struct st_event *event)
{
    size_t depth = depth_of_leave(stack, event->probe, event->sp);
    if (depth == 0) {
        return;
    }
    st_instance_table_unwind(instances, stack, depth);
    st_take_poll_time(instances, stack, event->moment.time_ns);
    struct st_instance *instance = stack->items[--stack->count].instance;
    instance->stack = 0;
    take_state(instance, event->reading);

    uint8_t kind = instance->function->kind;
    if (instance->has_contested && instance->await) {
        name_children(instance, event->reading);
    }
    if (kind == ST_FUNCTION_FUTURE && event->reading == ST_READING_UNKNOWN) {
        instance->tally.polls = ST_POLLS_UNKNOWN;
    }
    bool has_returned = kind == ST_FUNCTION_SYNC ||
                        event->reading == (kind == ST_FUNCTION_ASYNC ? ST_COROUTINE_RETURNED : 0);
    instance->state = has_returned ? ST_STATE_RETURNED : instance->state;
    st_tell_observers(instances, instance, ST_STEP_POLL_ENDS, stack);

    instance->suspended_ns = has_returned ? 0 : event->moment.time_ns;
    if (has_returned) {
        st_instance_table_finish(instances, instance, ST_STATE_RETURNED);
    }
}

static void drop(struct st_instances *instances, const struct st_event *event)
{
    const struct st_function *function = event->probe->function;
    struct st_instance *instance =
        st_instance_table_find(instances, event->moment.space, function, event->runtime_addr);
    int reading = function->kind == ST_FUNCTION_ASYNC ? event->reading : ST_READING_UNKNOWN;
    if (instance) {
        st_instance_table_finish(instances, instance,
                                 reading == ST_COROUTINE_RETURNED   ? ST_STATE_RETURNED
                                 : reading == ST_COROUTINE_PANICKED ? ST_STATE_PANICKED
                                                                    : ST_STATE_DROPPED);
    }
}

/*
 * Makes an event at a holder's probe one of the future that it holds. That future's own `__state`
 * means something only while the holder is suspended at it. False if the future has no part in it.
 */
static bool take_held(struct st_instances *instances, const st_activations *stack,
                      struct st_event *event)
{
    const struct st_probe *probe = event->probe;
    uint64_t thread = (uint64_t)(stack - instances->stacks.items);
    uint64_t key = (uintptr_t)probe->function ^ thread << THREAD_SHIFT;
    uint64_t unstarted = st_map_get(&instances->unstarted, key);
    if (unstarted && probe->role != ST_PROBE_DROP) {
        st_map_remove(&instances->unstarted, key);
    }

    if (probe->role == ST_PROBE_START) {
        event->runtime_addr = unstarted;
        event->reading = ST_COROUTINE_UNRESUMED;
        return unstarted != 0;
    }
    if (event->holder_reading == ST_READING_UNKNOWN) {
        event->reading = ST_READING_UNKNOWN;
    } else if (event->holder_reading == probe->holder_state) {
        return true;
    } else if (probe->role != ST_PROBE_ENTER) {
        event->reading = event->holder_reading == ST_COROUTINE_PANICKED ? ST_COROUTINE_PANICKED
                                                                        : ST_COROUTINE_RETURNED;
    } else if (probe->has_starts) {
        st_must(st_map_put(&instances->unstarted, key, event->runtime_addr));
        return false;
    } else {
        event->reading = ST_COROUTINE_UNRESUMED;
    }
    return true;
}

void st_instances_feed(struct st_instances *instances, const struct st_plan *plan,
                       struct st_event event)
{
    st_activations *stack = stack_of(instances, &event.moment);
    instances->now = event.moment;
    struct st_open_poll *open = st_open_poll_on(instances, stack);
    if (event.probe->role == ST_PROBE_ENTER &&
        (event.sp >= open->sp || event.probe->function == open->function)) {
        open->function = NULL;
    }
    if (st_plan_coverage(plan, event.probe->function).is_thin && st_is_ending(event.probe)) {
        if (event.probe->role == ST_PROBE_LEAVE) {
            st_end_thin_poll(instances, stack, &event);
        }
        return;
    }
    if (event.probe->holder && !take_held(instances, stack, &event)) {
        return;
    }

    switch (event.probe->role) {
    case ST_PROBE_ENTER:
    case ST_PROBE_START:
        enter(instances, plan, stack, &event);
        break;
    case ST_PROBE_LEAVE:
        leave(instances, stack, &event);
        break;
    case ST_PROBE_DROP:
        drop(instances, &event);
        break;
    default:
        st_follow_task(instances, stack, &event);
    }
}

/* What a stopped thread offers. All our machines are little-endian. */
struct stopped_thread {
    const struct st_registers *registers;
    const struct st_memory *memory;
    const struct st_arch *arch;
    unsigned word_size;
};

static bool load(const struct stopped_thread *thread, uint64_t runtime_addr, unsigned size,
                 uint64_t *value)
{
    uint8_t bytes[sizeof *value] = {0};
    bool ok = st_memory_read(thread->memory, runtime_addr, bytes, size) == ST_MEMORY_READ;
    *value = st_load64(bytes, false);
    return ok;
}

static uint64_t value_at(const struct stopped_thread *thread, struct st_place place)
{
    uint64_t value = thread->registers->values[place.base] + (uint64_t)(int64_t)place.offset;
    return thread->word_size == sizeof value ? value : (uint32_t)value;
}

/* An async function's `__state`, or ST_READING_UNKNOWN. */
static int read_state(const struct st_function *function, uint64_t runtime_addr,
                      const struct st_memory *memory)
{
    uint8_t state;
    bool is_read = function->kind == ST_FUNCTION_ASYNC &&
                   st_memory_read(memory, runtime_addr + function->state_offset, &state,
                                  sizeof state) == ST_MEMORY_READ;
    return is_read ? state : ST_READING_UNKNOWN;
}

static int read_result(const struct stopped_thread *thread, const struct st_probe *probe,
                       uint64_t result_addr)
{
    const struct st_poll_layout *layout = &probe->function->result;
    uint64_t tag = thread->registers->values[probe->result_register];
    if (layout->passing != ST_PASSED_IN_MEMORY) {
        tag >>= 8 * layout->tag_offset % 64;
    } else if (!load(thread, result_addr + layout->tag_offset, layout->tag_size, &tag)) {
        return ST_READING_UNKNOWN;
    }
    return (tag & layout->tag_mask) == layout->pending;
}

static int64_t find_caller(const struct stopped_thread *thread)
{
    const struct st_arch *arch = thread->arch;
    uint64_t return_addr =
        value_at(thread, (struct st_place){arch->call_pushes ? arch->sp : arch->link});
    bool is_known =
        !arch->call_pushes || load(thread, return_addr, thread->word_size, &return_addr);
    return is_known ? (int64_t)(return_addr - thread->registers->pc) : 0;
}

static void hit_one(struct st_instances *instances, const struct st_plan *plan,
                    const struct stopped_thread *thread, struct st_event *event)
{
    const struct st_probe *probe = event->probe;
    const struct st_function *function = probe->function;
    st_activations *stack = stack_of(instances, &event->moment);
    event->runtime_addr = function->kind == ST_FUNCTION_SYNC ? 0 : value_at(thread, probe->future);
    uint64_t result_addr = 0;
    if (probe->role == ST_PROBE_LEAVE) {
        size_t depth = depth_of_leave(stack, probe, event->sp);
        if (depth == 0) {
            return;
        }
        event->runtime_addr = stack->items[depth - 1].instance->runtime_addr;
        result_addr = stack->items[depth - 1].result_addr;
    }
    event->caller = probe->wants_caller ? find_caller(thread) : 0;
    event->reading = probe->role == ST_PROBE_LEAVE && function->kind == ST_FUNCTION_FUTURE
                         ? read_result(thread, probe, result_addr)
                         : read_state(function, event->runtime_addr, thread->memory);

    st_instances_feed(instances, plan, *event);
    if (probe->role == ST_PROBE_ENTER && stack->count > 0 &&
        st_vec_last(stack)->instance->function == function) {
        st_vec_last(stack)->result_addr =
            value_at(thread, (struct st_place){probe->result_register});
    }
}

void st_instances_hit(struct st_instances *instances, struct st_plan *plan, uint64_t elf_addr,
                      const struct st_moment *moment, const struct st_registers *registers,
                      const struct st_memory *memory)
{
    const struct st_elf *elf = plan->functions->module->elf;
    struct stopped_thread thread = {registers, memory, elf->arch, elf->is_64 ? 8 : 4};
    struct st_event event = {
        .moment = *moment,
        .probe = st_plan_probe_at(plan, elf_addr),
        .sp = value_at(&thread, (struct st_place){elf->arch->sp}),
    };
    for (; event.probe; event.probe = st_plan_next_probe(plan, event.probe)) {
        size_t index = (size_t)(event.probe - plan->probes.items);
        hit_one(instances, plan, &thread, &event);
        if (event.probe->role == ST_PROBE_ENTER) {
            st_plan_discover(plan, event.probe->function);
        }
        event.probe = &plan->probes.items[index];
    }
}

static bool is_overwritten(const struct st_instance *instance, int state)
{
    return state != ST_READING_UNKNOWN &&
           (!is_valid_state(instance->function, state) ||
            (state == ST_COROUTINE_UNRESUMED && instance->has_suspended));
}

bool st_instances_are_overwritten(const struct st_instances *instances, uint64_t space,
                                  const struct st_memory *memory)
{
    for (const struct st_instance *at = instances->top.live; at; at = at->next) {
        if (at->space == space && at->coverage.drops && at->function->kind == ST_FUNCTION_ASYNC) {
            int state = read_state(at->function, at->runtime_addr, memory);
            if (state == ST_READING_UNKNOWN || is_overwritten(at, state)) {
                return true;
            }
        }
    }
    return false;
}

void st_instances_settle(struct st_instances *instances, uint64_t space,
                         const struct st_memory *memory)
{
    ST_AUTO_FREE st_instance_list ended = {0};
    const struct st_instance *root = NULL;
    for (struct st_instance *at = &instances->top; (at = st_instance_table_next(at));) {
        root = at->parent == &instances->top ? at : root;
        int state = at->space == space && !at->coverage.leaves
                        ? read_state(at->function, at->runtime_addr, memory)
                        : ST_READING_UNKNOWN;
        if (at == root && is_overwritten(at, state)) {
            at->is_end_unseen = true;
            st_vec_add(&ended, at);
        } else if (state != ST_READING_UNKNOWN && !(root && root->is_end_unseen)) {
            take_state(at, state);
            at->state = state == ST_COROUTINE_UNRESUMED && at->tally.polls == 0 ? ST_STATE_UNRESUMED
                                                                                : at->state;
            if (state == ST_COROUTINE_RETURNED) {
                st_vec_add(&ended, at);
            }
        }
    }

    /* Children first, as a parent takes its own along. */
    for (size_t i = ended.count; i > 0; i--) {
        struct st_instance *at = ended.items[i - 1];
        st_instance_table_finish(instances, at,
                                 at->is_end_unseen ? ST_STATE_DROPPED : ST_STATE_RETURNED);
    }
}

void st_instances_note_gap(struct st_instances *instances)
{
    instances->has_gap = true;
    for (struct st_instance *at = &instances->top; (at = st_instance_table_next(at));) {
        at->tally.polls = ST_POLLS_UNKNOWN;
        at->coverage = (struct st_coverage){.counts = true};
        at->started_ns = at->suspended_ns = 0;
    }
    instances->task_polls.count = instances->open_polls.count = 0;
    st_map_free(&instances->wakes);
    st_map_free(&instances->unstarted);
    ST_VEC_EACH (stack, &instances->stacks) {
        st_instance_table_unwind(instances, stack, 0);
    }
}

void st_instances_note_plan(struct st_instances *instances, struct st_plan *plan)
{
    for (struct st_instance *at = &instances->top; (at = st_instance_table_next(at));) {
        if (at->program != plan->functions) {
            continue;
        }
        if (st_plan_coverage(plan, at->function).counts) {
            st_plan_discover(plan, at->function);
        } else {
            at->tally.polls = ST_POLLS_UNKNOWN;
            at->coverage = (struct st_coverage){.counts = true};
        }
    }
}

void st_instances_note_start(struct st_instances *instances)
{
    instances->has_seen_start = true;
}

void st_instances_note_pause(struct st_instances *instances, uint64_t pause_ns)
{
    ST_VEC_EACH (stack, &instances->stacks) {
        ST_VEC_EACH (activation, stack) {
            activation->entered_ns += pause_ns;
            activation->instance->entered_ns += pause_ns;
        }
    }
    ST_VEC_EACH (poll, &instances->open_polls) {
        poll->entered_ns += pause_ns;
    }
}

void st_instances_end_space(struct st_instances *instances, uint64_t space)
{
    ST_VEC_EACH (stack, &instances->stacks) {
        if (stack->count > 0 && stack->items[0].instance->space == space) {
            ST_VEC_EACH (activation, stack) {
                activation->instance->coverage.leaves = false; /* this is no panic */
            }
            st_instance_table_unwind(instances, stack, 0);
        }
    }

    /* Finishing a root moves its children to the front of the roots, so this goes round again. */
    for (bool has_more = true; has_more;) {
        has_more = false;
        for (struct st_instance *at = instances->top.live, *next; at; at = next) {
            next = at->next;
            if (at->space == space) {
                at->is_end_unseen = !at->coverage.leaves;
                st_instance_table_finish(instances, at, ST_STATE_DROPPED);
                has_more = true;
            }
        }
    }
    st_map_remove(&instances->places, space);
}

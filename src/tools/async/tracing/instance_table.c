#include "tools/async/tracing/instance_table.h"

#include <assert.h>

#include "base/must.h"
#include "rust/merged_polls.h"

#define MOST_NESTING 256      /* of futures in each other's state */
#define KEPT_APART 32         /* finished instances of one function under one parent */
#define MOST_KEPT_APART 20000 /* in all */

static uint64_t key_of(uint64_t space, uint64_t runtime_addr)
{
    return runtime_addr ^ space * 0x9e3779b97f4a7c15ULL;
}

struct st_instance *st_instance_table_find(const struct st_instances *instances, uint64_t space,
                                           const struct st_function *function,
                                           uint64_t runtime_addr)
{
    struct st_instance *at =
        st_map_get_pointer(&instances->by_address, key_of(space, runtime_addr));
    while (at && (at->function != function || at->space != space)) {
        at = at->alike;
    }
    return at;
}

struct st_instance *st_instance_table_find_future(const struct st_instances *instances,
                                                  uint64_t space, const struct st_function *future,
                                                  uint64_t runtime_addr)
{
    struct st_instance *at =
        st_map_get_pointer(&instances->by_address, key_of(space, runtime_addr));
    for (; at; at = at->alike) {
        bool is_open = at->future->is_ambiguous && st_merged_may_run(at->function, future);
        if (at->space == space && (at->future == future || is_open)) {
            break;
        }
    }
    return at;
}

void st_instance_table_name(struct st_instance *instance, const struct st_function *future)
{
    instance->future = future;
    instance->coverage.drops &= future == instance->function;

    /* Its inlined copies have no probes. */
    if (future != instance->function && !future->is_ambiguous && future->first_body != ST_NO_BODY) {
        instance->tally.polls = ST_POLLS_UNKNOWN;
    }
}

static void forget_address(struct st_instances *instances, const struct st_instance *instance)
{
    uint64_t key = key_of(instance->space, instance->runtime_addr);
    struct st_instance *first = st_map_get_pointer(&instances->by_address, key);
    struct st_instance **link = &first;
    while (*link && *link != instance) {
        link = &(*link)->alike;
    }
    *link = instance->alike;
    if (first) {
        st_must(st_map_put(&instances->by_address, key, (uintptr_t)first));
    } else {
        st_map_remove(&instances->by_address, key);
    }
}

static void detach(struct st_instance *instance)
{
    *(instance->previous ? &instance->previous->next : &instance->parent->live) = instance->next;
    if (instance->next) {
        instance->next->previous = instance->previous;
    }
}

static void attach(struct st_instance *instance, struct st_instance *parent)
{
    instance->parent = parent;
    instance->previous = NULL;
    instance->next = parent->live;
    if (parent->live) {
        parent->live->previous = instance;
    }
    parent->live = instance;
}

void st_instance_table_move(struct st_instance *instance, struct st_instance *parent)
{
    if (instance->parent != parent) {
        detach(instance);
        attach(instance, parent);
    }
}

struct st_instance *st_instance_table_add(struct st_instances *instances,
                                          const struct st_plan *plan,
                                          const struct st_function *function,
                                          struct st_instance *parent, uint64_t space,
                                          uint64_t runtime_addr)
{
    struct st_instance *instance = instances->spare;
    if (instance) {
        instances->spare = instance->next;
    } else {
        instance = st_must(st_arena_new(&instances->arena, struct st_instance, 1));
    }
    bool is_call = function->kind == ST_FUNCTION_SYNC;
    *instance = (struct st_instance){
        .program = plan->functions,
        .function = function,
        .future = function,
        .space = space,
        .runtime_addr = runtime_addr,
        .cid = is_call ? instances->last_cid : ++instances->last_cid,
        .count = 1,
        .is_sum = is_call,
        .coverage = st_plan_coverage(plan, function),
    };
    if (!is_call) {
        uint64_t key = key_of(space, runtime_addr);
        instance->alike = st_map_get_pointer(&instances->by_address, key);
        st_must(st_map_put(&instances->by_address, key, (uintptr_t)instance));
    }
    attach(instance, parent);
    return instance;
}

struct st_instance *st_instance_table_next(const struct st_instance *instance)
{
    if (instance->live) {
        return instance->live;
    }
    while (instance->parent && !instance->next) {
        instance = instance->parent;
    }
    return instance->next;
}

static void add_to_sum(struct st_instance *sum, const struct st_instance *member)
{
    struct st_poll_counts *tally = &sum->tally;
    bool is_known = tally->polls != ST_POLLS_UNKNOWN && member->tally.polls != ST_POLLS_UNKNOWN;
    tally->polls = is_known ? tally->polls + member->tally.polls : ST_POLLS_UNKNOWN;
    tally->poll_ns += member->tally.poll_ns;
    tally->longest_ns = st_max(tally->longest_ns, member->tally.longest_ns);
    tally->blocking += member->tally.blocking;
    sum->count += member->count;
    sum->await = sum->await == member->await ? sum->await : 0;
    sum->is_end_unseen |= member->is_end_unseen;
    sum->coverage.is_thin |= member->coverage.is_thin;
}

/* The parent's sum for such instances, which moves to the front; or NULL and how many are apart. */
static struct st_instance *find_sum(const struct st_instance *instance, size_t *apart)
{
    struct st_instance *parent = instance->parent;
    for (struct st_instance **link = &parent->finished, *at; (at = *link); link = &at->next) {
        if (at->future != instance->future || at->state != instance->state ||
            at->place != instance->place) {
            continue;
        }
        if (at->is_sum) {
            *link = at->next;
            at->next = parent->finished;
            parent->finished = at;
            return at;
        }
        ++*apart;
    }
    return NULL;
}

/* Lists a finished instance under its parent. What goes into a sum takes its children along. */
static void add_finished(struct st_instances *instances, struct st_instance *instance)
{
    instances->finished_count++;
    instance->place = st_map_get_pointer(&instances->places, instance->space);
    instance->next = NULL;
    for (struct st_instance *queue = instance; (instance = queue);) {
        queue = instance->next;
        size_t apart = 0;
        struct st_instance *sum = find_sum(instance, &apart);
        instance->is_sum |= sum || instance->parent->is_sum || apart >= KEPT_APART ||
                            instances->finished_count > MOST_KEPT_APART;
        for (struct st_instance *child; instance->is_sum && (child = instance->finished);) {
            instance->finished = child->next;
            child->parent = sum ? sum : instance;
            child->next = queue;
            queue = child;
        }

        struct st_instance **list = sum ? &instances->spare : &instance->parent->finished;
        instance->next = *list;
        *list = instance;
        if (sum) {
            add_to_sum(sum, instance);
            instances->finished_count--;
        }
    }
}

bool st_instance_table_is_awaited(const struct st_instance *instance)
{
    const struct st_instance *parent = instance->parent;
    struct nested_future {
        const struct st_function *function;
        uint64_t offset;
    } queue[MOST_NESTING] = {{parent->future, instance->runtime_addr - parent->runtime_addr}};
    size_t count = parent->function != NULL;
    for (size_t next = 0; next < count; next++) {
        const struct nested_future *outer = &queue[next];
        for (uint32_t i = 0; i < outer->function->await_count; i++) {
            const struct st_await *await =
                &parent->program->awaits.items[outer->function->first_await + i];
            if (await->function == ST_NO_FUNCTION) {
                continue;
            }
            struct nested_future below = {&parent->program->all.items[await->function],
                                          outer->offset - await->offset};
            if (below.function == instance->future && below.offset == 0) {
                return true;
            }
            if (below.offset < below.function->size && count < MOST_NESTING) {
                queue[count++] = below;
            }
        }
    }
    return false;
}

static bool lies_in(const struct st_instance *child, const struct st_instance *parent)
{
    return child->function->kind != ST_FUNCTION_SYNC && !child->stack &&
           child->runtime_addr - parent->runtime_addr < parent->function->size;
}

/* Children come before their parents. It is a loop, as the depth comes from the traced program. */
static void retire(struct st_instances *instances, struct st_instance *outermost)
{
    assert(!outermost->stack);
    for (struct st_instance *at = outermost; at;) {
        struct st_instance *child = at->live;
        if (child && lies_in(child, at)) {
            bool has_returned =
                at->state == ST_STATE_RETURNED && st_instance_table_is_awaited(child);
            child->is_end_unseen = !child->coverage.leaves;
            child->state = child->state == ST_STATE_PANICKED ? child->state
                           : has_returned                    ? ST_STATE_RETURNED
                                                             : ST_STATE_DROPPED;
            child->await = has_returned ? 0 : child->await;
            at = child;
        } else if (child) {
            st_instance_table_move(child, at->parent);
        } else {
            struct st_instance *next = at == outermost ? NULL : at->parent;
            st_tell_observers(instances, at, ST_STEP_FUTURE_ENDS, NULL);
            if (at->function->kind != ST_FUNCTION_SYNC) {
                forget_address(instances, at);
            }
            detach(at);
            add_finished(instances, at);
            at = next;
        }
    }
}

void st_instance_table_unwind(struct st_instances *instances, st_activations *stack, size_t depth)
{
    while (stack->count > depth) {
        const struct st_activation *activation = &stack->items[--stack->count];
        struct st_instance *instance = activation->instance;
        bool is_call = instance->function->kind == ST_FUNCTION_SYNC;
        instance->stack = 0;
        instance->state = instance->coverage.leaves && !activation->is_inlined ? ST_STATE_PANICKED
                          : is_call                                            ? ST_STATE_RETURNED
                                                                               : ST_STATE_SUSPENDED;
        if (is_call) {
            retire(instances, instance);
        }
    }
}

void st_instance_table_interrupt(struct st_instances *instances, struct st_instance *instance)
{
    while (instance->stack) {
        st_activations *stack = &instances->stacks.items[instance->stack - 1];
        st_instance_table_unwind(instances, stack, stack->count - 1);
    }
}

void st_instance_table_finish(struct st_instances *instances, struct st_instance *instance,
                              enum st_async_state state)
{
    st_instance_table_interrupt(instances, instance);
    if (state != ST_STATE_DROPPED || instance->state != ST_STATE_PANICKED) {
        instance->state = (uint8_t)state;
    }
    instance->await = state == ST_STATE_RETURNED ? 0 : instance->await;
    retire(instances, instance);
}

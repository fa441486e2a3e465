/*
 * The polls of a function that has only its entries probed. Each counts as over at once, so a wait
 * includes the poll before it. If its return is seen after all, that tells how long it has taken.
 */
#include "base/must.h"
#include "tools/async/tracing/instance_table.h"

st_open_polls *st_instances_open_polls(struct st_instances *instances)
{
    return &instances->open_polls;
}

struct st_open_poll *st_open_poll_on(struct st_instances *instances, const st_activations *stack)
{
    size_t thread = (size_t)(stack - instances->stacks.items);
    st_must(st_vec_extend(&instances->open_polls, thread + 1));
    return &instances->open_polls.items[thread];
}

void st_begin_thin_poll(struct st_instances *instances, st_activations *stack, uint64_t thread)
{
    const struct st_activation *activation = &stack->items[--stack->count];
    struct st_instance *instance = activation->instance;
    instance->stack = 0;
    instance->state = ST_STATE_SUSPENDED;
    instance->suspended_ns = activation->entered_ns;
    *st_open_poll_on(instances, stack) = (struct st_open_poll){
        instance->function, instance->runtime_addr, thread, activation->sp, activation->entered_ns};
}

void st_end_thin_poll(struct st_instances *instances, st_activations *stack,
                      const struct st_event *event)
{
    struct st_open_poll *poll = st_open_poll_on(instances, stack);
    if (poll->function != event->probe->function) {
        return;
    }
    struct st_instance *instance =
        st_instance_table_find(instances, event->moment.space, poll->function, poll->runtime_addr);
    poll->function = NULL;
    if (!instance || instance->stack) {
        return;
    }

    st_vec_add(stack, (struct st_activation){.instance = instance, .entered_ns = poll->entered_ns});
    st_take_poll_time(instances, stack, event->moment.time_ns);
    stack->count--;
    instance->entered_ns = poll->entered_ns;
    instance->suspended_ns = 0;
    st_tell_observers(instances, instance, ST_STEP_POLL_ENDS, stack);
    instance->suspended_ns = event->moment.time_ns;
}

void st_instances_note_thinning(struct st_instances *instances, const struct st_function *function)
{
    for (struct st_instance *at = &instances->top; (at = st_instance_table_next(at));) {
        if (at->function == function) {
            at->coverage = (struct st_coverage){.counts = true, .is_thin = true};
        }
    }

    for (size_t i = 0; i < instances->stacks.count; i++) {
        st_activations *stack = &instances->stacks.items[i];
        const uint64_t *key = (const uint64_t *)instances->threads.keys.items[i].text;
        if (stack->count > 0 && st_vec_last(stack)->instance->function == function) {
            st_begin_thin_poll(instances, stack, key[1]);
        }
    }
}

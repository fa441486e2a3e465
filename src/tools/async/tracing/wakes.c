/* From the call of a task's Waker to that task's next poll. A task is known by its header. */
#include "base/must.h"
#include "tools/async/tracing/instance_table.h"

static size_t thread_number(const struct st_instances *instances, const st_activations *stack)
{
    return (size_t)(stack - instances->stacks.items);
}

const struct st_task_poll *st_task_poll_on(const struct st_instances *instances,
                                           const st_activations *stack)
{
    static const struct st_task_poll none;
    size_t thread = thread_number(instances, stack);
    return thread < instances->task_polls.count ? &instances->task_polls.items[thread] : &none;
}

/* The task's first wake since its last poll began. Runtimes use their tasks' memory again. */
static struct st_wake *wake_of(struct st_instances *instances, uint64_t task)
{
    struct st_wake *wake = st_map_get_pointer(&instances->wakes, task);
    if (!wake) {
        wake = st_must(st_arena_new(&instances->arena, struct st_wake, 1));
        st_must(st_map_put(&instances->wakes, task, (uintptr_t)wake));
    }
    return wake;
}

static const char *waker_on(const struct st_instances *instances, const st_activations *stack,
                            const struct st_event *event)
{
    if (stack->count > 0 && st_vec_last(stack)->sp >= event->sp) {
        return st_vec_last(stack)->instance->future->name;
    }
    return st_task_poll_on(instances, stack)->began_ns ? "[untraced task]" : "[outside any task]";
}

void st_follow_task(struct st_instances *instances, const st_activations *stack,
                    const struct st_event *event)
{
    size_t thread = thread_number(instances, stack);
    st_must(st_vec_extend(&instances->task_polls, thread + 1));
    struct st_task_poll *poll = &instances->task_polls.items[thread];
    if (event->probe->role == ST_PROBE_TASK_LEAVE) {
        *poll = (struct st_task_poll){0};
        return;
    }

    struct st_wake *wake = wake_of(instances, event->runtime_addr);
    if (event->probe->role == ST_PROBE_TASK_ENTER) {
        *poll = (struct st_task_poll){.began_ns = event->moment.time_ns, .wake = *wake};
        wake->time_ns = 0;
    } else if (!wake->time_ns) {
        *wake = (struct st_wake){.time_ns = event->moment.time_ns,
                                 .thread = event->moment.thread,
                                 .waker = waker_on(instances, stack, event)};
    }
}

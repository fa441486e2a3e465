#include "base/must.h"
#include "tools/async/tracing/instance_table.h"

void st_instances_observe(struct st_instances *instances, st_future_observer *observer,
                          void *context)
{
    st_vec_add(&instances->observers, (struct st_observer){observer, context});
}

struct st_declaration st_place_of_await(const struct st_function *function, uint32_t await)
{
    size_t variant = ST_COROUTINE_SUSPENDED + (size_t)await - 1;
    bool is_known = await - 1 < function->await_count && function->layout &&
                    variant < st_rust_load(function->layout)->variant_count;
    return is_known ? function->layout->variants[variant].place : (struct st_declaration){0};
}

static uint64_t cid_of(const struct st_instance *instance)
{
    return instance->function && instance->function->kind != ST_FUNCTION_SYNC ? instance->cid : 0;
}

static struct st_future_report report_on(const struct st_instance *instance,
                                         enum st_future_step step, struct st_moment moment)
{
    moment.space = instance->space;
    return (struct st_future_report){
        .step = (uint8_t)step,
        .moment = moment,
        .function = instance->future,
        .parent = instance->parent->future,
        .cid = cid_of(instance),
        .parent_cid = cid_of(instance->parent),
        .runtime_addr = instance->runtime_addr,
        .polls = instance->tally.polls,
        .state = instance->state,
        .is_thin = instance->coverage.is_thin,
        .await = st_place_of_await(instance->future, instance->await),
        .started_ns = instance->started_ns,
        .entered_ns = instance->entered_ns,
        .suspended_ns = instance->suspended_ns,
    };
}

/* A future that wakes itself can be polled only once it has suspended. */
static void add_wake(const struct st_task_poll *poll, struct st_future_report *report)
{
    if (poll->wake.time_ns && report->suspended_ns && poll->began_ns >= report->suspended_ns) {
        uint64_t ready_ns = st_max(poll->wake.time_ns, report->suspended_ns);
        report->wake = poll->wake;
        report->queued_ns = poll->began_ns - st_min(ready_ns, poll->began_ns);
    }
}

void st_tell_observers(const struct st_instances *instances, const struct st_instance *instance,
                       enum st_future_step step, const st_activations *stack)
{
    if (instances->observers.count == 0) {
        return;
    }

    struct st_future_report report = report_on(instance, step, instances->now);
    if (step == ST_STEP_POLL_BEGINS) {
        report.depth = (uint32_t)stack->count - 1;
        report.is_new = !instance->is_polled;
        add_wake(st_task_poll_on(instances, stack), &report);
    } else if (step == ST_STEP_POLL_ENDS) {
        report.depth = (uint32_t)stack->count;
    }

    ST_VEC_EACH (observer, &instances->observers) {
        observer->hear(observer->context, &report);
    }
}

void st_instances_tell_waits(const struct st_instances *instances, uint64_t now_ns,
                             st_future_observer *observer, void *context)
{
    for (const struct st_instance *at = &instances->top; (at = st_instance_table_next(at));) {
        bool is_alive = at->coverage.drops || at->shown_in == instances->snapshot;
        if (is_alive && at->suspended_ns && !at->stack && (at->await || !at->coverage.is_thin)) {
            struct st_future_report report =
                report_on(at, ST_STEP_STILL_WAITS, (struct st_moment){.time_ns = now_ns});
            observer(context, &report);
        }
    }
}

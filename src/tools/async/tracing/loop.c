#include "tools/async/tracing/loop.h"

#include "base/clock.h"
#include "procfs/host.h"

#define LONGEST_WAIT_MS 20

static bool write_log(const struct st_trace_request *request, struct st_error *err)
{
    return !request->log || st_buffer_flush(&request->log->lines, request->log_output->fd, err) ||
           st_fail_in(err, "%s", request->log_output->name);
}

/* With no `reason`, the snapshot is for the threads that wait at triggers. */
static bool take_snapshot(struct st_trace_loop *loop, const char *reason, bool is_last,
                          struct st_error *err)
{
    struct st_async_tree tree;
    st_async_tree_init(&tree);
    bool ok = loop->snapshot(loop, is_last, &tree, err);
    reason = loop->ending ? loop->ending : reason;
    tree.reason =
        reason ? reason : st_tracer_name_triggers(&loop->tracer, loop->tracer.fired, &tree);
    tree.elapsed_ns = st_event_clock_ns() - loop->started_ns;
    loop->tracer.fired = 0;

    ok = ok && write_log(loop->request, err) &&
         loop->request->take(loop->request->context, &tree, err);
    st_async_tree_free(&tree);
    return ok;
}

static uint64_t after(uint64_t start_ns, uint64_t period_ns)
{
    return period_ns ? start_ns + period_ns : UINT64_MAX;
}

bool st_trace_loop_run(struct st_trace_loop *loop, struct st_error *err)
{
    const struct st_trace_request *request = loop->request;
    uint64_t end_ns = after(loop->started_ns, request->duration_ns);
    uint64_t next_ns = after(loop->started_ns, request->interval_ns);
    uint64_t snapshot_count = 0;
    if (request->log) {
        st_async_log_follow(request->log, loop->tracer.instances);
    }

    for (bool is_last = false; !is_last && !loop->ending;) {
        uint64_t now = st_event_clock_ns();
        uint64_t left_ns = st_max(st_min(end_ns, next_ns), now) - now;
        if (!loop->wait(loop, (unsigned)st_min(left_ns / ST_NS_PER_MS + 1, LONGEST_WAIT_MS), err) ||
            !write_log(request, err)) {
            return false;
        }

        now = st_event_clock_ns();
        is_last = loop->ending || loop->is_interrupted || now >= end_ns;
        if (!is_last && !loop->tracer.fired && now < next_ns) {
            continue;
        }
        const char *reason = loop->is_interrupted ? "interrupt"
                             : is_last            ? "the end of the duration"
                             : loop->tracer.fired ? NULL
                                                  : "interval";
        is_last |= ++snapshot_count == request->most_snapshots;
        if (!take_snapshot(loop, reason, is_last, err)) {
            return false;
        }
        next_ns = now < next_ns ? next_ns : after(st_event_clock_ns(), request->interval_ns);
    }
    return true;
}

#include "tools/async/tracing/throttle.h"

#include <signal.h>

#include "base/clock.h"
#include "procfs/host.h"
#include "target/ptrace_stop.h"
#include "tools/async/tracing/observer.h"

#define WINDOW_NS (500 * ST_NS_PER_MS)
#define MOST_POLLS_PER_SECOND 1000
#define SUSPECT_NS (ST_THROTTLE_LEAST_BLOCKING_NS / 4)

struct function_rate {
    const struct st_function *function;
    uint64_t polls; /* in this window */

    /* Only the ends of its polls tell what runs inside another, so such a function keeps them. */
    bool is_nested;
};

struct st_throttle {
    struct st_tracer *tracer;
    struct st_uprobes *uprobes;
    uint32_t pid;
    uint64_t window_ns; /* when it began */
    ST_VEC(struct function_rate) rates;
    struct st_map numbers; /* by function: an index, plus one */
};

static struct function_rate *rate_of(struct st_throttle *throttle,
                                     const struct st_function *function)
{
    uint64_t number = st_map_get(&throttle->numbers, (uintptr_t)function);
    if (!number) {
        st_vec_add(&throttle->rates, (struct function_rate){function});
        number = throttle->rates.count;
        st_must(st_map_put(&throttle->numbers, (uintptr_t)function, number));
    }
    return &throttle->rates.items[number - 1];
}

static void hear(void *context, const struct st_future_report *report)
{
    if (report->step != ST_STEP_POLL_BEGINS) {
        return;
    }
    rate_of(context, report->function)->polls++;
    if (report->parent) {
        rate_of(context, report->function)->is_nested = true;
        rate_of(context, report->parent)->is_nested = true;
    }
}

struct st_throttle *st_throttle_new(struct st_tracer *tracer, struct st_uprobes *uprobes,
                                    uint32_t pid)
{
    struct st_throttle *throttle = st_xnew(struct st_throttle);
    *throttle = (struct st_throttle){tracer, uprobes, pid, st_event_clock_ns()};
    st_instances_observe(tracer->instances, hear, throttle);
    return throttle;
}

void st_throttle_free(struct st_throttle *throttle)
{
    if (throttle) {
        st_vec_free(&throttle->rates);
        st_map_free(&throttle->numbers);
        free(throttle);
    }
}

static void end_window(struct st_throttle *throttle, uint64_t length_ns)
{
    bool has_changed = false;
    ST_VEC_EACH (rate, &throttle->rates) {
        bool is_hot = rate->polls >= length_ns / (ST_NS_PER_SECOND / MOST_POLLS_PER_SECOND);
        for (size_t i = 0; is_hot && !rate->is_nested && i < throttle->tracer->programs.count;
             i++) {
            if (st_plan_thin(throttle->tracer->programs.items[i].plan, rate->function)) {
                st_instances_note_thinning(throttle->tracer->instances, rate->function);
                has_changed = true;
            }
        }
        rate->polls = 0;
    }
    if (has_changed) {
        st_uprobes_thin(throttle->uprobes);
    }
}

/* A thread that sleeps above a poll's frame has left it. Of any other, only a probe can tell. */
static bool is_any_poll_stuck(struct st_throttle *throttle, uint64_t now_ns)
{
    bool is_stuck = false;
    ST_VEC_EACH (poll, st_instances_open_polls(throttle->tracer->instances)) {
        if (!poll->function || now_ns < poll->entered_ns + SUSPECT_NS) {
            continue;
        }
        uint64_t sp;
        uint64_t pc;
        pid_t pid = (pid_t)throttle->pid;
        if (st_thread_sleeps_at(pid, poll->thread, &sp, &pc)
                ? sp > poll->sp
                : tgkill(pid, (pid_t)poll->thread, 0) != 0 && errno == ESRCH) {
            poll->function = NULL;
        }
        is_stuck |= poll->function != NULL;
    }
    return is_stuck;
}

void st_throttle_step(struct st_throttle *throttle)
{
    uint64_t now_ns = st_event_clock_ns();
    st_uprobes_watch_returns(throttle->uprobes, is_any_poll_stuck(throttle, now_ns));
    if (now_ns - throttle->window_ns >= WINDOW_NS) {
        end_window(throttle, now_ns - throttle->window_ns);
        throttle->window_ns = now_ns;
    }
}

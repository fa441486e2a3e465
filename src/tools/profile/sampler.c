#include "tools/profile/sampler.h"

#include <limits.h>

#include "base/must.h"
#include "procfs/host.h"
#include "tools/profile/open_waits.h"

#define USUAL_CHAIN_LIMIT 127
#define SAFE_FREQUENCY 10000 /* a tick is surely over before the next is due */
#define MOST_LISTINGS 8

static bool has_switches(const struct st_sampler *sampler)
{
    return sampler->sampling->is_wall && !sampler->bpf;
}

/* A process may start another before it is followed, which only the next list shows. */
static bool follow_processes(struct st_sampler *sampler, struct st_error *err)
{
    ST_AUTO_FREE st_u32s pids = {0};
    bool has_news = true;
    for (int i = 0; has_news && i < MOST_LISTINGS; i++) {
        if (!st_subjects_list(sampler->subjects, &pids, err)) {
            return false;
        }
        has_news = false;
        ST_VEC_EACH (pid, &pids) {
            has_news |= !st_bpf_follows(sampler->bpf, *pid);
            st_bpf_follow(sampler->bpf, *pid);
        }
    }

    /* /proc is read last, so that a change is in it, or reported, or both. */
    ST_VEC_EACH (pid, &pids) {
        st_tasks_get(sampler->tasks, *pid, *pid);
    }
    return true;
}

/* The changes come from events of the processors too, so no thread needs a descriptor. */
static bool start_bpf(struct st_sampler *sampler, struct st_error *err)
{
    const struct st_subjects *subjects = sampler->subjects;
    sampler->readers = (struct st_readers){
        .lanes = st_bpf_lanes(sampler->bpf),
        .changes = &sampler->perf,
        .tasks = sampler->tasks,
        .sampling = sampler->sampling,
        .jobs = sampler->jobs,
    };
    if (!st_perf_init(&sampler->perf, NULL, err) ||
        !st_perf_watch(&sampler->perf, st_perf_processors(subjects), err) ||
        (subjects->inferiors.count > 0 && !follow_processes(sampler, err))) {
        return false;
    }

    if (sampler->sampling->is_wall) {
        ST_AUTO_FREE st_open_waits sleepers = {0};
        st_bpf_list_waits(sampler->bpf, &sleepers); /* their waits begin here */
    }
    sampler->start_ns = st_event_clock_ns();
    return st_bpf_start(sampler->bpf, err);
}

static bool adopt_threads(struct st_sampler *sampler, struct st_error *err)
{
    ST_AUTO_FREE st_u32s pids = {0};
    ST_AUTO_FREE st_u32s tids = {0};
    uint32_t only = sampler->subjects->choice->tid;
    if (!st_subjects_list(sampler->subjects, &pids, err)) {
        return false;
    }
    ST_VEC_EACH (pid, &pids) {
        tids.count = 0;
        st_list_tasks(*pid, &tids, &(struct st_error){0}); /* it may be gone */
        ST_VEC_EACH (tid, &tids) {
            if (!only || *tid == only) {
                st_switches_adopt(&sampler->switches, *pid, *tid, sampler->start_ns);
            }
        }
    }
    return true;
}

static bool start_perf(struct st_sampler *sampler, struct st_error *err)
{
    if (!st_perf_init(&sampler->perf, sampler->sampling, err) ||
        !st_watcher_start(&sampler->watcher, err)) {
        return false;
    }
    if (sampler->perf.omits_kernel) {
        st_warn(sampler->warner, "time in the kernel is not sampled: that needs CAP_PERFMON, or "
                                 "kernel.perf_event_paranoid at 1 or less");
    }
    sampler->start_ns = st_event_clock_ns();
    if (!has_switches(sampler)) {
        return true;
    }

    sampler->switches = (struct st_switches){
        .tasks = sampler->tasks, .sampling = sampler->sampling, .next = sampler->listener};
    sampler->filtered = st_switches_listener(&sampler->switches);
    return st_subjects_command(sampler->subjects) || adopt_threads(sampler, err);
}

bool st_sampler_start(struct st_sampler *sampler, enum st_backend backend, struct st_error *err)
{
    struct st_sampling *sampling = sampler->sampling;
    long fastest = st_kernel_setting("perf_event_max_sample_rate", LONG_MAX);
    if (sampling->frequency > fastest) {
        return st_fail(err, "%u Hz is more than kernel.perf_event_max_sample_rate, which is %ld",
                       sampling->frequency, fastest);
    }
    sampling->chain_limit = (uint32_t)st_kernel_setting("perf_event_max_stack", USUAL_CHAIN_LIMIT);
    sampler->filtered = sampler->listener;
    sampler->watcher = (struct st_watcher){
        .perf = &sampler->perf,
        .tasks = sampler->tasks,
        .subjects = sampler->subjects,
        .warner = sampler->warner,
    };
    if (st_subjects_command(sampler->subjects)) {
        st_tasks_await_exec(sampler->tasks, st_subjects_command(sampler->subjects)->pid);
    }

    if (backend != ST_BACKEND_PERF) {
        sampler->bpf = st_bpf_open(sampling, sampler->subjects, err);
        if (!sampler->bpf && backend == ST_BACKEND_BPF) {
            return false;
        }
        if (!sampler->bpf) {
            st_warn(sampler->warner, "%s; using perf_event_open", err->message);
        }
    }
    return sampler->bpf ? start_bpf(sampler, err) : start_perf(sampler, err);
}

void st_sampler_close(struct st_sampler *sampler)
{
    st_readers_free(&sampler->readers);
    st_switches_free(&sampler->switches);
    st_watcher_free(&sampler->watcher);
    st_bpf_close(sampler->bpf);
    st_perf_close(&sampler->perf);
}

/* The threads that a sampled one starts inherit its perf events. */
static bool is_other_thread(const struct st_sampler *sampler, uint32_t tid)
{
    return sampler->subjects->choice->tid && tid != sampler->subjects->choice->tid;
}

static void filter_sample(void *context, const struct st_sample *sample)
{
    const struct st_sampler *sampler = context;
    if (!is_other_thread(sampler, sample->tid)) {
        sampler->filtered.sample(sampler->filtered.context, sample);
    }
}

/* A fork is reported a moment before BPF follows the child. */
static void filter_change(void *context, const struct st_change *change)
{
    const struct st_sampler *sampler = context;
    uint32_t pid = change->kind == ST_CHANGE_FORK ? change->parent_pid : change->pid;
    bool is_lost = change->kind == ST_CHANGE_LOST;
    if (!is_lost && sampler->bpf && !st_bpf_follows(sampler->bpf, pid)) {
        return;
    }

    bool is_for_switches = is_lost || !is_other_thread(sampler, change->tid);
    const struct st_listener *to = is_for_switches ? &sampler->filtered : &sampler->listener;
    to->change(to->context, change);
}

/*
 * A record gets its time just before it is written, so an older one may turn up later. But then
 * nothing that we have read depends on it. Returns the time up to which it has read.
 */
static uint64_t read_events(struct st_sampler *sampler)
{
    uint64_t until_ns = st_event_clock_ns();
    struct st_listener filter = {filter_sample, filter_change, sampler};
    if (sampler->bpf) {
        st_readers_read(&sampler->readers, until_ns, &filter);
        st_bpf_answer_doorbell(sampler->bpf);
        if (sampler->tasks->has_heap_code) {
            st_bpf_expect_heap_code(sampler->bpf);
        }
    } else {
        st_perf_read(&sampler->perf, until_ns, &filter);
    }
    return until_ns;
}

void st_sampler_read(struct st_sampler *sampler)
{
    uint64_t read_ns = read_events(sampler);
    st_switches_look(&sampler->switches);
    st_watcher_catch_up(&sampler->watcher, read_ns);
}

bool st_sampler_polls_waits(const struct st_sampler *sampler)
{
    return has_switches(sampler) && sampler->perf.omits_kernel;
}

void st_sampler_settle(struct st_sampler *sampler)
{
    ST_AUTO_FREE st_open_waits waits = {0};
    bool lists_waits = sampler->bpf && sampler->sampling->is_wall;
    if (lists_waits) {
        st_bpf_list_waits(sampler->bpf, &waits);
    }
    read_events(sampler);

    if (lists_waits) {
        st_report_open_waits(sampler->bpf, &waits, sampler->tasks, sampler->sampling,
                             &sampler->listener);
        read_events(sampler);
    } else if (has_switches(sampler)) {
        st_switches_look(&sampler->switches);
        st_switches_settle(&sampler->switches, read_events(sampler));
    }
}

void st_sampler_sweep(struct st_sampler *sampler)
{
    st_switches_sweep(&sampler->switches);
}

void st_sampler_finish(struct st_sampler *sampler)
{
    if (sampler->bpf) {
        st_bpf_stop_ticks(sampler->bpf);
    }
    st_sampler_settle(sampler);
    if (sampler->bpf) {
        st_bpf_detach(sampler->bpf);
    }
    st_perf_stop(&sampler->perf);
}

/* Ticks also fail to come while a hypervisor has taken the processor, which is nobody's time. */
static struct st_losses losses_so_far(const struct st_sampler *sampler)
{
    const struct st_perf *perf = &sampler->perf;
    struct st_perf_losses records = st_perf_count_losses(perf);
    struct st_perf_losses samples = sampler->bpf ? st_bpf_count_losses(sampler->bpf) : records;
    long frequency = sampler->sampling->frequency;
    bool is_too_fast = perf->was_throttled || frequency > SAFE_FREQUENCY ||
                       frequency > st_kernel_setting("perf_event_max_sample_rate", LONG_MAX) / 2;
    return (struct st_losses){
        .samples = samples.records,
        .changes = sampler->bpf ? records.records : 0,
        .unsampled_ns = is_too_fast || perf->omits_kernel
                            ? samples.unsampled_ns
                            : st_min(samples.unsampled_ns, st_perf_most_left_over_ns(perf)),
        .is_too_fast = is_too_fast,
    };
}

void st_sampler_count_losses(struct st_sampler *sampler)
{
    struct st_losses before = sampler->counted;
    struct st_losses now = sampler->counted = losses_so_far(sampler);
    sampler->losses = (struct st_losses){
        .samples = now.samples - before.samples,
        .changes = now.changes - before.changes,
        .unsampled_ns = now.unsampled_ns - st_min(before.unsampled_ns, now.unsampled_ns),
        .is_too_fast = now.is_too_fast,
    };
}

uint64_t st_sampler_bytes(const struct st_sampler *sampler)
{
    uint64_t bytes = 0;
    ST_VEC_EACH (ring, &sampler->perf.rings) {
        bytes += ring->page->data_tail;
    }
    for (size_t i = 0; sampler->bpf && i < sampler->readers.lanes->count; i++) {
        bytes += sampler->readers.lanes->items[i].ring->tail;
    }
    return bytes;
}

#include "tools/profile/sampler.h"

#include <limits.h>

#include "base/must.h"
#include "procfs/host.h"

/* A record gets its time just before it is written, so an older one may yet turn up this late. */
#define LATEST_NS (2 * ST_NS_PER_MS)

#define USUAL_CHAIN_LIMIT 127
#define SAFE_FREQUENCY 10000 /* a tick is surely over before the next is due */

static bool is_gone(const struct st_error *err)
{
    return err->code == ESRCH || err->code == ENOENT;
}

static bool is_watched(const struct st_tasks *tasks, uint32_t tid)
{
    const struct st_task *task = st_map_get_pointer(&tasks->by_tid, tid);
    return task && task->is_watched;
}

/*
 * A thread that began while we attached has inherited its events, or has none. Only a report of its
 * fork will tell, and to watch it twice would count it twice.
 */
static bool list_newcomers(struct st_sampler *sampler, uint32_t pid, struct st_error *err)
{
    ST_AUTO_FREE st_u32s threads = {0};
    bool ok = st_list_tasks(pid, &threads, err) || is_gone(err);
    ST_VEC_EACH (tid, &threads) {
        if (ok && !is_watched(sampler->tasks, *tid)) {
            st_vec_add(&sampler->newcomers, (struct st_newcomer){pid, *tid});
        }
    }
    sampler->listed_ns = st_event_clock_ns();
    return ok;
}

/* /proc is read last, so that a change is in it, or reported, or both. */
static bool watch_threads(struct st_sampler *sampler, uint32_t pid, const st_u32s *threads,
                          struct st_error *err)
{
    bool ok = true;
    for (size_t i = threads->count; ok && i-- > 0;) { /* the newest are the likeliest to end soon */
        ok = st_perf_watch(&sampler->perf, (int)threads->items[i], false, err) || is_gone(err);
    }
    for (size_t i = 0; ok && i < threads->count; i++) {
        st_tasks_get(sampler->tasks, pid, threads->items[i])->is_watched = true;
    }
    return ok && list_newcomers(sampler, pid, err);
}

static bool watch_process(struct st_sampler *sampler, uint32_t pid, struct st_error *err)
{
    ST_AUTO_FREE st_u32s threads = {0};
    return (st_list_tasks(pid, &threads, err) || is_gone(err)) &&
           watch_threads(sampler, pid, &threads, err);
}

/* An event on a whole processor would also report what happens outside our PID namespace. */
static bool watch_all(struct st_sampler *sampler, struct st_error *err)
{
    if (st_sees_whole_machine()) {
        return st_perf_watch(&sampler->perf, ST_ANY_TASK, false, err);
    }
    ST_AUTO_FREE st_u32s processes = {0};
    bool ok = st_list_tasks(0, &processes, err);
    ST_VEC_EACH (pid, &processes) {
        ok = ok && watch_process(sampler, *pid, err);
    }
    return ok;
}

static bool watch(struct st_sampler *sampler, const struct st_inferior *inferior,
                  struct st_error *err)
{
    if (inferior->program) {
        st_tasks_await_exec(sampler->tasks, inferior->pid);
        return st_perf_watch(&sampler->perf, (int)inferior->pid, true, err);
    }
    return inferior->pid ? watch_process(sampler, inferior->pid, err) : watch_all(sampler, err);
}

bool st_sampler_start(struct st_sampler *sampler, enum st_backend backend,
                      const struct st_inferior *inferior, struct st_error *err)
{
    struct st_sampling *sampling = sampler->sampling;
    long fastest = st_kernel_setting("perf_event_max_sample_rate", LONG_MAX);
    if (sampling->frequency > fastest) {
        return st_fail(err, "%u Hz is more than kernel.perf_event_max_sample_rate, which is %ld",
                       sampling->frequency, fastest);
    }
    sampling->chain_limit = (uint32_t)st_kernel_setting("perf_event_max_stack", USUAL_CHAIN_LIMIT);

    if (backend != ST_BACKEND_PERF) {
        sampler->bpf = st_bpf_start(sampling, inferior->pid, err);
        if (!sampler->bpf && backend == ST_BACKEND_BPF) {
            return false;
        }
        if (!sampler->bpf) {
            st_warn(sampler->warner, "%s; using perf_event_open", err->message);
        }
    }
    if (!st_perf_init(&sampler->perf, sampler->bpf ? NULL : sampling, err) ||
        !watch(sampler, inferior, err)) {
        return false;
    }
    if (sampler->perf.omits_kernel) {
        st_warn(sampler->warner, "time in the kernel is not sampled: that needs CAP_PERFMON, or "
                                 "kernel.perf_event_paranoid at 1 or less");
    }
    return true;
}

/* Those of one process are side by side. Watching them may bring more to light, for a later call.
 */
static void watch_newcomers(struct st_sampler *sampler)
{
    ST_AUTO_FREE st_newcomers newcomers = sampler->newcomers;
    sampler->newcomers = (st_newcomers){0};
    ST_AUTO_FREE st_u32s threads = {0};
    ST_VEC_EACH (each, &newcomers) {
        if (!is_watched(sampler->tasks, each->tid)) {
            st_vec_add(&threads, each->tid);
        }
        if (threads.count == 0 || (each != st_vec_last(&newcomers) && each[1].pid == each->pid)) {
            continue;
        }

        struct st_error err;
        st_tasks_doubt(sampler->tasks, each->pid);
        if (!watch_threads(sampler, each->pid, &threads, &err)) {
            st_warn(sampler->warner, "a new thread of process %u is not followed: %s", each->pid,
                    err.message);
        }
        threads.count = 0;
    }
}

/* Takes up newcomers and the tasks' `unwatched` processes, or warns that it may not. */
static void watch_again(struct st_sampler *sampler)
{
    if (sampler->newcomers.count > 0 && sampler->read_ns > sampler->listed_ns + LATEST_NS) {
        watch_newcomers(sampler);
    }
    ST_VEC_EACH (pid, &sampler->tasks->unwatched) {
        struct st_error err;
        st_tasks_doubt(sampler->tasks, *pid);
        if (!sampler->perf.watches_processors && !watch_process(sampler, *pid, &err)) {
            st_warn(sampler->warner,
                    "process %u changed its privileges at an exec, and is not followed: %s", *pid,
                    err.message);
        }
    }
    sampler->tasks->unwatched.count = 0;
}

void st_sampler_close(struct st_sampler *sampler)
{
    st_bpf_close(sampler->bpf);
    st_perf_close(&sampler->perf);
    st_vec_free(&sampler->newcomers);
}

/* Whatever a sample depends on was reported before it was taken. */
static void deliver_in_turn(void *context, const struct st_sample *sample)
{
    struct st_sampler *sampler = context;
    const struct st_listener *listener = &sampler->listener;
    st_perf_read(&sampler->perf, sample->time_ns, listener);
    listener->sample(listener->context, sample);
}

static void read_until(struct st_sampler *sampler, uint64_t until_ns)
{
    struct st_listener merger = {.sample = deliver_in_turn, .context = sampler};
    if (sampler->bpf) {
        st_bpf_read(sampler->bpf, &merger);
    }
    st_perf_read(&sampler->perf, until_ns, &sampler->listener);
}

void st_sampler_read(struct st_sampler *sampler)
{
    sampler->read_ns = st_event_clock_ns() - LATEST_NS;
    read_until(sampler, sampler->read_ns);
    watch_again(sampler);
}

/* Ticks also fail to come while a hypervisor has taken the processor, which is nobody's time. */
static void explain_unsampled(struct st_sampler *sampler, uint64_t unsampled_ns)
{
    const struct st_perf *perf = &sampler->perf;
    long frequency = sampler->sampling->frequency;
    sampler->is_too_fast =
        perf->was_throttled || frequency > SAFE_FREQUENCY ||
        frequency > st_kernel_setting("perf_event_max_sample_rate", LONG_MAX) / 2;
    sampler->unsampled_ns = sampler->is_too_fast || perf->omits_kernel
                                ? unsampled_ns
                                : st_min(unsampled_ns, st_perf_most_left_over_ns(perf));
}

void st_sampler_finish(struct st_sampler *sampler)
{
    struct st_perf_losses samples =
        sampler->bpf ? st_bpf_stop(sampler->bpf) : (struct st_perf_losses){0};
    st_perf_stop(&sampler->perf);
    read_until(sampler, UINT64_MAX);
    struct st_perf_losses records = st_perf_count_losses(&sampler->perf);
    samples = sampler->bpf ? samples : records;
    sampler->lost = samples.records;
    sampler->lost_changes = sampler->bpf ? records.records : 0;
    explain_unsampled(sampler, samples.unsampled_ns);
}

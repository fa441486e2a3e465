#include "tools/async/profile/profiler.h"

#include "base/clock.h"
#include "tools/async/profile/fold.h"
#include "tools/async/profile/suspended.h"

#define NS_PER_US 1000
#define NOTABLE_PERCENT 5

struct watched_process {
    uint32_t pid;
    struct st_await_sampler *sampler;
    bool is_read; /* its suspended tasks are in the profile */
};

struct st_async_profiler {
    struct symtrail *symbolizer;
    ST_VEC(struct watched_process) processes;
    struct st_rust_indexes indexes;
};

struct st_async_profiler *st_async_profiler_new(struct symtrail *symbolizer)
{
    struct st_async_profiler *profiler = st_xnew(struct st_async_profiler);
    profiler->symbolizer = symbolizer;
    return profiler;
}

void st_async_profiler_free(struct st_async_profiler *profiler)
{
    if (profiler) {
        ST_VEC_EACH (process, &profiler->processes) {
            st_await_sampler_close(process->sampler);
        }
        st_vec_free(&profiler->processes);
        st_rust_indexes_free(&profiler->indexes);
        free(profiler);
    }
}

void st_async_profiler_watch(struct st_async_profiler *profiler, uint32_t pid)
{
    struct watched_process process = {pid, st_await_sampler_start(profiler->symbolizer, pid)};
    st_vec_add(&profiler->processes, process);
}

static void copy_head(const struct st_profile *from, struct st_profile *to)
{
    to->title = from->title;
    to->unit = from->unit;
    to->period_ns = from->period_ns;
    to->start_ns = from->start_ns;
    to->duration_ns = from->duration_ns;
    to->lost = from->lost;
    to->throttled = from->throttled;
    to->is_wall = from->is_wall;
    to->splits_threads = from->splits_threads;
    st_must(st_vec_append(&to->labels, from->labels.items, from->labels.count));
    st_must(st_vec_append(&to->notes, from->notes.items, from->notes.count));
    ST_VEC_EACH (mapping, &from->mappings) {
        st_profile_add_mapping(to, mapping);
    }
}

/* A task moves between threads, so its stacks all have their process's name at their root. */
static uint32_t add_task_thread(struct st_profile *profile, struct st_profile_thread thread)
{
    if (!profile->splits_threads && thread.process_name) {
        thread.name = thread.process_name;
    }
    return st_profile_add_thread(profile, &thread);
}

static uint32_t add_thread_for_suspended(const struct st_profile *from, struct st_profile *to,
                                         uint32_t pid)
{
    struct st_profile_thread none = {.pid = pid};
    ST_VEC_EACH (thread, &from->threads) {
        if (thread->pid == pid) {
            none.name = none.process_name = thread->process_name ?: thread->name;
        }
    }
    return st_profile_add_thread(to, &none);
}

/* What is less than a period is carried over to the chain's next sample. */
static void add_suspended(struct st_profile *profile, const struct st_await_samples *found,
                          uint32_t thread)
{
    ST_AUTO_FREE uint32_t *calls = st_xnew_array(uint32_t, found->links.count);
    ST_AUTO_FREE uint64_t *carried_ns = st_xnew_array(uint64_t, 2 * found->links.count);
    for (size_t i = 1; i < found->links.count; i++) {
        const struct st_await_link *link = &found->links.items[i];
        calls[i] = st_add_future_call(profile, calls[link->awaiter], link->name, link->file,
                                      link->line, !link->is_library);
    }

    ST_VEC_EACH (sample, &found->samples) {
        uint64_t time_ns = sample->start_ns - st_min(profile->start_ns, sample->start_ns);
        uint64_t *carried = &carried_ns[2 * sample->link + sample->is_woken];
        *carried += sample->task_ns;
        struct st_profile_stack stack = {
            .count = *carried / profile->period_ns,
            .call = calls[sample->link],
            .thread = thread,
            .state = sample->is_woken ? ST_RUN_RUNNABLE : ST_RUN_SUSPENDED,
        };
        *carried %= profile->period_ns;
        if (stack.count > 0 && time_ns < profile->duration_ns) {
            st_profile_add_sample(profile, stack, time_ns);
        }
    }
}

static void note_late_start(struct st_profile *profile, uint32_t pid, uint64_t first_ns)
{
    uint64_t late_ns = st_min(first_ns - st_min(profile->start_ns, first_ns), profile->duration_ns);
    if (late_ns > profile->duration_ns / 100 * NOTABLE_PERCENT) {
        st_profile_add_note(profile,
                            "the suspended tasks of process %u are missing from the first %.2f s, "
                            "until its debug data was read; a longer profile has truer shares",
                            pid, (double)late_ns / ST_NS_PER_SECOND);
    }
}

static void add_processes(struct st_async_profiler *profiler, const struct st_profile *from,
                          struct st_profile *to)
{
    struct st_await_samples found = {0};
    ST_VEC_EACH (process, &profiler->processes) {
        st_await_sampler_take(process->sampler, &found);
        process->is_read = !found.problem;
        if (found.problem) {
            st_profile_add_note(to, "the suspended tasks of process %u are missing: %s",
                                process->pid, found.problem);
        }
        note_late_start(to, process->pid, found.first_ns);
        add_suspended(to, &found, add_thread_for_suspended(from, to, process->pid));
    }
    st_vec_free(&found.links);
    st_vec_free(&found.samples);
}

static bool is_read(const struct st_async_profiler *profiler, uint32_t pid)
{
    ST_VEC_EACH (process, &profiler->processes) {
        if (process->pid == pid) {
            return process->is_read;
        }
    }
    return false;
}

/* False for an executor that sleeps: the tasks that it has nothing to do for stand for that time.
 */
static bool fold_stack(const struct st_async_profiler *profiler, struct st_stack_folder *folder,
                       struct st_profile_stack *stack)
{
    const struct st_profile_thread *thread = &folder->from->threads.items[stack->thread];
    struct st_folded_stack folded = st_fold_stack(folder, stack->call);
    stack->call = folded.call;
    stack->thread = folded.kind == ST_STACK_PLAIN ? st_profile_add_thread(folder->to, thread)
                                                  : add_task_thread(folder->to, *thread);
    return folded.kind != ST_STACK_EXECUTOR || stack->state != ST_RUN_BLOCKED ||
           !is_read(profiler, thread->pid);
}

static void add_threads(const struct st_async_profiler *profiler, struct st_stack_folder *folder)
{
    ST_VEC_EACH (sample, &folder->from->samples) {
        struct st_profile_stack stack = {sample->count, sample->call, sample->thread,
                                         sample->state};
        if (fold_stack(profiler, folder, &stack)) {
            st_profile_add_sample(folder->to, stack, (uint64_t)sample->time_us * NS_PER_US);
        }
    }

    ST_VEC_EACH (wakeup, &folder->from->wakeups) {
        struct st_profile_stack waiter = wakeup->waiter;
        struct st_profile_stack waker = {.call = wakeup->waker_call,
                                         .thread = wakeup->waker_thread};
        if (fold_stack(profiler, folder, &waiter) && fold_stack(profiler, folder, &waker)) {
            st_profile_add_wakeup(folder->to,
                                  &(struct st_profile_wakeup){waiter, waker.thread, waker.call});
        }
    }
}

void st_async_profiler_fold(struct st_async_profiler *profiler, const struct st_profile *sampled,
                            st_location_finder *find, void *context, struct st_profile *out)
{
    ST_CLEANUP(st_stack_folder_free)
    struct st_stack_folder folder = {sampled, out, find, context, &profiler->indexes};
    copy_head(sampled, out);
    add_processes(profiler, sampled, out);
    add_threads(profiler, &folder);

    if (sampled->is_wall && profiler->processes.count == 0) {
        st_profile_add_note(out, "suspended tasks are sampled only in a command, or with --pid");
    }
    const char *problem = profiler->indexes.problem.message;
    if (problem[0]) {
        st_profile_add_note(out, "tasks cannot be told from their executor: %s", problem);
    } else if (profiler->indexes.all.count == 0 && sampled->total > 0) {
        st_profile_add_note(out, "no stack has await chains, since none has Rust with debug data");
    }
}

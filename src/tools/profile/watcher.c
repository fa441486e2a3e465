#include "tools/profile/watcher.h"

#include "base/must.h"
#include "procfs/host.h"

/* A thread is in /proc a little before its fork is reported. */
#define FORK_REPORT_NS (4 * ST_NS_PER_MS)

void st_watcher_free(struct st_watcher *watcher)
{
    st_vec_free(&watcher->newcomers);
}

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
 * fork will tell.
 */
static bool list_newcomers(struct st_watcher *watcher, uint32_t pid, struct st_error *err)
{
    ST_AUTO_FREE st_u32s threads = {0};
    bool ok = st_list_tasks(pid, &threads, err) || is_gone(err);
    ST_VEC_EACH (tid, &threads) {
        if (ok && !is_watched(watcher->tasks, *tid)) {
            st_vec_add(&watcher->newcomers, (struct st_newcomer){pid, *tid});
        }
    }
    watcher->listed_ns = st_event_clock_ns();
    return ok;
}

/* Where one thread is the subject, the others may still map the code that it runs. */
static bool watch_thread(struct st_watcher *watcher, uint32_t tid, struct st_error *err)
{
    uint32_t only = watcher->subjects->choice->tid;
    struct st_perf_target target = {.tid = (int)tid, .is_unsampled = only && tid != only};
    return st_perf_watch(watcher->perf, target, err) || is_gone(err);
}

/* /proc is read last, so that a change is in it, or reported, or both. */
static bool watch_threads(struct st_watcher *watcher, uint32_t pid, const st_u32s *threads,
                          struct st_error *err)
{
    bool ok = true;
    for (size_t i = threads->count; ok && i-- > 0;) { /* the newest are the likeliest to end soon */
        ok = watch_thread(watcher, threads->items[i], err);
    }
    for (size_t i = 0; ok && i < threads->count; i++) {
        st_tasks_get(watcher->tasks, pid, threads->items[i])->is_watched = true;
    }
    return ok && list_newcomers(watcher, pid, err);
}

static bool watch_process(struct st_watcher *watcher, uint32_t pid, struct st_error *err)
{
    ST_AUTO_FREE st_u32s threads = {0};
    return (st_list_tasks(pid, &threads, err) || is_gone(err)) &&
           watch_threads(watcher, pid, &threads, err);
}

/* A descendant that is another user's costs only itself. */
static bool watch_listed(struct st_watcher *watcher, const st_u32s *pids, struct st_error *err)
{
    size_t named = watcher->subjects->inferiors.count;
    for (size_t i = 0; i < pids->count; i++) {
        if (watch_process(watcher, pids->items[i], err)) {
            continue;
        }
        if (!named || i < named || (err->code != EACCES && err->code != EPERM)) {
            return false;
        }
        st_tasks_get(watcher->tasks, pids->items[i], pids->items[i])->is_watched = true;
        st_warn(watcher->warner, "process %u is not followed: %s", pids->items[i], err->message);
    }
    return true;
}

static bool watch_processes(struct st_watcher *watcher, struct st_error *err)
{
    ST_AUTO_FREE st_u32s pids = {0};
    bool ok = st_subjects_list(watcher->subjects, &pids, err) &&
              watch_listed(watcher, &pids, err) && st_subjects_list(watcher->subjects, &pids, err);
    ST_VEC_EACH (pid, &pids) {
        ok = ok && (is_watched(watcher->tasks, *pid) || list_newcomers(watcher, *pid, err));
    }
    return ok;
}

/* An event on a whole processor would also report what happens outside our PID namespace. */
bool st_watcher_start(struct st_watcher *watcher, struct st_error *err)
{
    const struct st_subjects *subjects = watcher->subjects;
    const struct st_inferior *command = st_subjects_command(subjects);
    if (command) {
        struct st_perf_target target = {.tid = (int)command->pid, .from_exec = true};
        return st_perf_watch(watcher->perf, target, err);
    }
    if (subjects->cgroup_id || (subjects->inferiors.count == 0 && st_sees_whole_machine())) {
        return st_perf_watch(watcher->perf, st_perf_processors(subjects), err);
    }
    return watch_processes(watcher, err);
}

/* Those of one process are side by side. Watching them may bring more to light, for a later call.
 */
static void watch_newcomers(struct st_watcher *watcher)
{
    ST_AUTO_FREE st_newcomers newcomers = watcher->newcomers;
    watcher->newcomers = (st_newcomers){0};
    ST_AUTO_FREE st_u32s threads = {0};
    ST_VEC_EACH (each, &newcomers) {
        if (!is_watched(watcher->tasks, each->tid)) {
            st_vec_add(&threads, each->tid);
        }
        if (threads.count == 0 || (each != st_vec_last(&newcomers) && each[1].pid == each->pid)) {
            continue;
        }

        struct st_error err;
        st_tasks_doubt(watcher->tasks, each->pid);
        if (!watch_threads(watcher, each->pid, &threads, &err)) {
            st_warn(watcher->warner, "a new thread of process %u is not followed: %s", each->pid,
                    err.message);
        }
        threads.count = 0;
    }
}

void st_watcher_catch_up(struct st_watcher *watcher, uint64_t read_ns)
{
    if (watcher->newcomers.count > 0 && read_ns > watcher->listed_ns + FORK_REPORT_NS) {
        watch_newcomers(watcher);
    }
    ST_VEC_EACH (pid, &watcher->tasks->unwatched) {
        struct st_error err;
        st_tasks_doubt(watcher->tasks, *pid);
        if (!watcher->perf->watches_processors && !watch_process(watcher, *pid, &err)) {
            st_warn(watcher->warner,
                    "process %u changed its privileges at an exec, and is not followed: %s", *pid,
                    err.message);
        }
    }
    watcher->tasks->unwatched.count = 0;
}

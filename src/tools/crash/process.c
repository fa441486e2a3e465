#include "tools/crash/process.h"

#include "symbolize/process.h"
#include "tools/crash/stacks.h"

/* The main thread, then the others by their ids. */
static int compare_threads(const void *left, const void *right, void *pid)
{
    uint32_t a = (uint32_t)(((const struct st_crash_thread *)left)->tid - *(uint64_t *)pid);
    uint32_t b = (uint32_t)(((const struct st_crash_thread *)right)->tid - *(uint64_t *)pid);
    return (a > b) - (a < b);
}

bool st_crash_read_process(struct symtrail *symbolizer, pid_t pid, struct st_crash *crash,
                           struct st_error *err)
{
    struct st_target *target = st_target_open_process(symbolizer, pid, NULL, err);
    if (!target || !st_crash_unwind_target(crash, target, NULL, err)) {
        return false;
    }
    if (crash->threads.count == 0 || st_process_source_is_outdated(target->source)) {
        return st_fail_as(err, ESRCH, "process %d: it has ended, or run another program", pid);
    }

    qsort_r(crash->threads.items, crash->threads.count, sizeof *crash->threads.items,
            compare_threads, &crash->pid);
    crash->program = crash->threads.items[0].name;
    st_crash_name_frames(crash, target);
    return true;
}

#include "symbolize/kernel/watch.h"

#include "base/clock.h"
#include "procfs/bpf_programs.h"
#include "procfs/sysfs.h"

struct st_kernel_mark st_kernel_watch_mark(const struct st_kernel_watch *watch)
{
    struct st_kernel_mark mark = {.time = st_clock_ns(CLOCK_MONOTONIC),
                                  .events = st_sysfs_count_events(watch->events_fd)};
    mark.modules = st_sysfs_hash_modules();
    for (uint32_t id; (id = st_bpf_next_program(mark.newest_program));) {
        mark.newest_program = id;
    }
    return mark;
}

void st_kernel_watch_keep(struct st_kernel_watch *watch, const struct st_kernel_mark *mark)
{
    watch->time = mark->time;
    watch->events = mark->events;
    watch->modules = mark->modules;
    watch->newest_program = mark->newest_program;
}

static bool is_old(const struct st_kernel_watch *watch)
{
    uint64_t then = watch->time;
    return st_clock_ns(CLOCK_MONOTONIC) - then > ST_KERNEL_TRUST_NS;
}

static bool have_modules_changed(struct st_kernel_watch *watch)
{
    uint64_t events = st_sysfs_count_events(watch->events_fd);
    if (events == 0) {
        return is_old(watch);
    }
    if (events != watch->events && st_sysfs_hash_modules() != watch->modules) {
        return true;
    }
    if (events != watch->events) {
        watch->events = events; /* they were devices' */
    }
    return false;
}

void st_kernel_check(struct st_kernel_check *check, const struct st_kernel_note *note)
{
    if (note && note->program_id) {
        /* Ids are not used again, and a program's code stays put while it has one. */
        uint32_t *known =
            &check->known_programs[note->program_id % ST_COUNT(check->known_programs)];
        if (*known != note->program_id) {
            *known = note->program_id;
            check->is_outdated |= st_bpf_next_program(*known - 1) != *known;
        }
        return;
    }
    if (!check->knows_modules) {
        check->knows_modules = true;
        check->is_outdated |= have_modules_changed(check->watch);
    }
    if (!(note && note->part) && !check->knows_newcomers) {
        check->knows_newcomers = true;
        check->is_outdated |=
            st_bpf_next_program(check->watch->newest_program) != 0 || is_old(check->watch);
    }
}

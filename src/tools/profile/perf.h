/*
 * Perf events with a ring buffer per processor. They report forks, execs and new mappings for both
 * back ends, and samples too for the one that has no BPF.
 */
#pragma once

#include "base/map.h"
#include "tools/profile/records.h"
#include "tools/profile/subjects.h"

struct st_perf_ring {
    int fd;
    int cpu;
    struct perf_event_mmap_page *page; /* the records follow it */
    uint64_t throttled_ns;             /* when the kernel stopped the ticks; 0 while they run */
    bool is_for_switches;              /* their stacks may flood a ring, so they have their own */
};

/* A zeroed one may be closed. */
struct st_perf {
    ST_VEC(struct st_perf_ring) rings;
    bool watches_processors; /* and not tasks */
    bool omits_kernel;       /* samples were asked for, and those in the kernel are not permitted */
    bool was_throttled;

    /* The rest is private. */
    struct perf_event_attr attr;
    struct perf_event_attr switch_attr;
    st_fds events;
    st_fds switch_events;
    size_t ring_size;
    struct st_record_state records;
    struct st_record_state switch_records;
    uint64_t throttled_ns; /* in all */
    st_u64s joined;        /* a record that wraps around its ring's end */
};

/* It completes the sampling. With none, only changes are reported, and only by processors. */
bool st_perf_init(struct st_perf *perf, struct st_sampling *sampling, struct st_error *err);
void st_perf_close(struct st_perf *perf);

struct st_perf_target {
    int tid;           /* a thread with all that it starts, or ST_ANY_TASK */
    bool from_exec;    /* the events begin at the thread's next exec, and not at once */
    bool is_unsampled; /* only its changes are wanted */
    bool has_cgroup;   /* of ST_ANY_TASK, only those in this one */
    int cgroup_fd;
};

/* The tasks of the subjects' cgroup, or else all. */
ST_INLINE struct st_perf_target st_perf_processors(const struct st_subjects *subjects)
{
    return (struct st_perf_target){.tid = ST_ANY_TASK,
                                   .has_cgroup = subjects->cgroup_id != 0,
                                   .cgroup_fd = subjects->cgroup_fd};
}

/* It fails with ESRCH if the thread is gone. */
bool st_perf_watch(struct st_perf *perf, struct st_perf_target target, struct st_error *err);

/*
 * Delivers the records of all rings from before a time, oldest first. Returns the time of the next,
 * or UINT64_MAX.
 */
uint64_t st_perf_read(struct st_perf *perf, uint64_t until_ns, const struct st_listener *listener);

/*
 * Maps each process whose code an unread record changes to the time of the first such record. False
 * if records were lost, so that any may have changed.
 */
bool st_perf_list_changes(const struct st_perf *perf, struct st_map *changed_ns);

void st_perf_stop(struct st_perf *perf);

/* The most time that events of tasks can leave over: a part of a period in each. */
uint64_t st_perf_most_left_over_ns(const struct st_perf *perf);

/* Since the start. Call it just after a read. */
struct st_perf_losses st_perf_count_losses(const struct st_perf *perf);

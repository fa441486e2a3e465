/*
 * Perf events with a ring buffer per processor. They report forks, execs and new mappings for both
 * back ends, and samples too for the one that has no BPF.
 */
#pragma once

#include "tools/profile/records.h"

struct st_perf_ring {
    int fd;
    int cpu;
    struct perf_event_mmap_page *page; /* the records follow it */
    uint64_t throttled_ns;             /* when the kernel stopped the ticks; 0 while they run */
};

/* A zeroed one may be closed. */
struct st_perf {
    ST_VEC(struct st_perf_ring) rings;
    bool watches_processors; /* and not tasks */
    bool omits_kernel;       /* samples were asked for, and those in the kernel are not permitted */
    bool was_throttled;

    /* The rest is private. */
    struct perf_event_attr attr;
    st_fds events;
    size_t ring_size;
    struct st_record_state records;
    uint64_t throttled_ns; /* in all */
    st_u64s joined;        /* a record that wraps around its ring's end */
};

/* With no `sampling`, only changes are reported. */
bool st_perf_init(struct st_perf *perf, const struct st_sampling *sampling, struct st_error *err);
void st_perf_close(struct st_perf *perf);

/*
 * Watches a thread with all that it starts, or ST_ANY_TASK. It begins at once, or at the thread's
 * next exec. It fails with ESRCH if the thread is gone.
 */
bool st_perf_watch(struct st_perf *perf, int tid, bool from_exec, struct st_error *err);

/* Delivers the records of all rings up to a time, oldest first. */
void st_perf_read(struct st_perf *perf, uint64_t until_ns, const struct st_listener *listener);

void st_perf_stop(struct st_perf *perf);

/* The most time that events of tasks can leave over: a part of a period in each. */
uint64_t st_perf_most_left_over_ns(const struct st_perf *perf);

/* Call it after the last read. */
struct st_perf_losses st_perf_count_losses(const struct st_perf *perf);

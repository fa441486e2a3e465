/*
 * Giving perf events to each thread that is to be sampled, for the back end that has no BPF. New
 * threads and children inherit them. To watch a thread twice would count it twice.
 */
#pragma once

#include "tools/profile/perf.h"
#include "tools/profile/subjects.h"
#include "tools/profile/tasks.h"

/* A thread that began while we attached. */
struct st_newcomer {
    uint32_t pid;
    uint32_t tid;
};

typedef ST_VEC(struct st_newcomer) st_newcomers;

/* Set the first members, and zero the rest. */
struct st_watcher {
    struct st_perf *perf;
    struct st_tasks *tasks;
    const struct st_subjects *subjects;
    const struct st_warner *warner;

    st_newcomers newcomers; /* they wait for st_watcher_catch_up */
    uint64_t listed_ns;
};

void st_watcher_free(struct st_watcher *watcher);

/* Watches the subjects, and tells `tasks` of what is there already. */
bool st_watcher_start(struct st_watcher *watcher, struct st_error *err);

/*
 * Takes up newcomers and the tasks' `unwatched` processes, or warns that it may not. All events
 * before `read_ns` have been delivered.
 */
void st_watcher_catch_up(struct st_watcher *watcher, uint64_t read_ns);

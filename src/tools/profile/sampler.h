/* The choice of a back end, and one ordered flow of events from whichever it is. */
#pragma once

#include "target/inferior.h"
#include "tools/profile/bpf.h"
#include "tools/profile/perf.h"
#include "tools/profile/tasks.h"

enum st_backend {
    ST_BACKEND_AUTO,
    ST_BACKEND_BPF,
    ST_BACKEND_PERF,
};

/* A thread that began while we attached. */
struct st_newcomer {
    uint32_t pid;
    uint32_t tid;
};

typedef ST_VEC(struct st_newcomer) st_newcomers;

/* Set the first members, and zero the rest. It may then be closed, also without a start. */
struct st_sampler {
    struct st_sampling *sampling; /* the start completes it */
    struct st_tasks *tasks;
    struct st_listener listener;
    const struct st_warner *warner;

    struct st_bpf *bpf; /* NULL if `perf` takes the samples too */
    struct st_perf perf;
    st_newcomers newcomers; /* they wait for a later read */

    /* These are known after st_sampler_finish. */
    uint64_t lost;
    uint64_t lost_changes; /* only BPF tells them from samples */
    uint64_t unsampled_ns;
    bool is_too_fast; /* for the kernel to be sure to take every tick */

    /* The rest is private. */
    uint64_t listed_ns;
    uint64_t read_ns; /* all events before it have been delivered */
};

/* Starts to sample the inferior, and tells `tasks` of what is there already. */
bool st_sampler_start(struct st_sampler *sampler, enum st_backend backend,
                      const struct st_inferior *inferior, struct st_error *err);
void st_sampler_close(struct st_sampler *sampler);

/* Delivers what has arrived, but for the very latest, and then watches the threads that lack
 * events. */
void st_sampler_read(struct st_sampler *sampler);

/* Ends the sampling, and delivers the rest. */
void st_sampler_finish(struct st_sampler *sampler);

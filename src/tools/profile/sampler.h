/* The choice of a back end, and one ordered flow of events from whichever it is. */
#pragma once

#include "tools/profile/bpf.h"
#include "tools/profile/readers.h"
#include "tools/profile/switches.h"
#include "tools/profile/watcher.h"

enum st_backend {
    ST_BACKEND_AUTO,
    ST_BACKEND_BPF,
    ST_BACKEND_PERF,
};

struct st_losses {
    uint64_t samples;
    uint64_t changes; /* only BPF tells them from samples */
    uint64_t unsampled_ns;
    bool is_too_fast; /* for the kernel to be sure to take every tick */
};

/* Set the first members, and zero the rest. It may then be closed, also without a start. */
struct st_sampler {
    struct st_sampling *sampling; /* the start completes it */
    const struct st_subjects *subjects;
    struct st_tasks *tasks;
    struct st_listener listener;
    const struct st_warner *warner;
    unsigned jobs;

    struct st_bpf *bpf; /* NULL if `perf` takes the samples too */
    struct st_perf perf;
    struct st_watcher watcher;
    uint64_t start_ns;
    struct st_losses losses; /* between the last two calls of st_sampler_count_losses */

    /* The rest is private. */
    struct st_readers readers;
    struct st_switches switches;
    struct st_listener filtered; /* hears what is about the subjects */
    struct st_losses counted;
};

/* Starts to sample the subjects, and tells `tasks` of what is there already. */
bool st_sampler_start(struct st_sampler *sampler, enum st_backend backend, struct st_error *err);
void st_sampler_close(struct st_sampler *sampler);

/* Delivers what has arrived, and then watches the threads that lack events. */
void st_sampler_read(struct st_sampler *sampler);

/* Whether the stacks of waits are found only by reading often. */
bool st_sampler_polls_waits(const struct st_sampler *sampler);

/* The same as a read, and it also delivers the waits that are still open, up to now. */
void st_sampler_settle(struct st_sampler *sampler);

/* Forgets the threads that have ended. */
void st_sampler_sweep(struct st_sampler *sampler);

/* Ends the sampling, and delivers the rest. */
void st_sampler_finish(struct st_sampler *sampler);

void st_sampler_count_losses(struct st_sampler *sampler);

/* How many bytes have come from the kernel. */
uint64_t st_sampler_bytes(const struct st_sampler *sampler);

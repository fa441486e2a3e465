/* Private to async/profile/: sampling the suspended tasks of one running process. */
#pragma once

#include "symbolize/symbolizer.h"

/* A future and, through its awaiter, all those above it. Link 0 is the empty chain. */
struct st_await_link {
    const char *name;
    const char *file; /* of the .await that it is at; may be NULL */
    uint32_t line;
    uint32_t awaiter;
    bool is_library;
};

/* So many tasks were at the end of one chain, for the time that one look at them stands for. */
struct st_await_sample {
    uint64_t start_ns; /* since 1970 */
    uint64_t task_ns;  /* that time, for all of them together */
    uint32_t link;
    bool is_woken; /* they wait for a thread */
};

struct st_await_samples {
    ST_VEC(struct st_await_link) links;
    ST_VEC(struct st_await_sample) samples;
    uint64_t first_ns;   /* since 1970: the time before it has no samples */
    const char *problem; /* why the process has never been read; NULL if it has */
};

struct st_await_sampler;

/* It starts a thread, which ends with the process. */
struct st_await_sampler *st_await_sampler_start(struct symtrail *symbolizer, uint32_t pid);
void st_await_sampler_close(struct st_await_sampler *sampler);

/*
 * Replaces `out` by all links, and by the samples since the last call. The strings last as long as
 * the sampler.
 */
void st_await_sampler_take(struct st_await_sampler *sampler, struct st_await_samples *out);

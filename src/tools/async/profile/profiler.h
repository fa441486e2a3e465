/*
 * `profile --async`: a profile whose stacks are the await chains of tasks.
 *
 * A running task's chain is on its thread's stack, so that only needs folding. Suspended tasks are
 * on no stack, and are sampled from the process's memory by a thread of ours.
 */
#pragma once

#include "symbolize/lookup.h"
#include "symbolize/symbolizer.h"

struct st_async_profiler;
struct st_profile;
struct st_profile_location;

/* Tells the module and the ELF address of a location; the module is NULL if there is none. */
typedef struct st_query st_location_finder(void *context,
                                           const struct st_profile_location *location);

struct st_async_profiler *st_async_profiler_new(struct symtrail *symbolizer);

/* It takes NULL. */
void st_async_profiler_free(struct st_async_profiler *profiler);

/* Begins to sample a process's suspended tasks. It need not have started its program yet. */
void st_async_profiler_watch(struct st_async_profiler *profiler, uint32_t pid);

/*
 * Fills an empty profile with the stacks of a named one that is not tallied, folded, and with the
 * suspended tasks that were sampled in its time. Both that and the profiler must outlive `out`.
 */
void st_async_profiler_fold(struct st_async_profiler *profiler, const struct st_profile *sampled,
                            st_location_finder *find, void *context, struct st_profile *out);

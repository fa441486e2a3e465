/* An observer that sums up each function's polls, waits and wakes, in memory that does not grow. */
#pragma once

#include "tools/async/summary.h"
#include "tools/async/tracing/observer.h"

struct st_timings;

/* It observes the instances from now on, and must outlive their last event. */
struct st_timings *st_timings_new(struct st_instances *instances);
void st_timings_free(struct st_timings *timings);

/* All so far, for tree->summary. Call it when st_instances_tell_waits may be called. */
struct st_async_summary *st_timings_summarize(struct st_timings *timings, uint64_t now_ns,
                                              struct st_async_tree *tree);

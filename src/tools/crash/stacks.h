/* The threads of a target, unwound and named. */
#pragma once

#include "target/target.h"
#include "tools/crash/model.h"

typedef ST_VEC(struct st_stop) st_stops;

/*
 * Gives the target to an empty crash, and adds its threads. `stops` is optional, and gets the
 * reason why each thread's walk ended.
 */
bool st_crash_unwind_target(struct st_crash *crash, struct st_target *target, st_stops *stops,
                            struct st_error *err);

/* Names all frames as one batch, and lists the files that could not be used. */
void st_crash_name_frames(struct st_crash *crash, const struct st_target *target);

/* Both steps, for a live process. See target/ptrace_stop.h for how its threads are stopped. */
bool st_crash_read_process(struct symtrail *symbolizer, pid_t pid, struct st_crash *crash,
                           struct st_error *err);

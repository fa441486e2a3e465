/* A snapshot of a live process as a crash. */
#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "tools/crash/model.h"

/* Fills an empty crash with all threads, named. See target/ptrace_stop.h for how they stop. */
bool st_crash_read_process(struct symtrail *symbolizer, pid_t pid, struct st_crash *crash,
                           struct st_error *err);

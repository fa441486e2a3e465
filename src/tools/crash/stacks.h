/* Cores and live processes as crashes. Each call fills an empty crash with all threads, named. */
#pragma once

#include "target/target.h"
#include "tools/crash/model.h"

/*
 * `exe` is the program's file, or NULL; it must outlive the crash. Any thread may call it. Errors
 * name the file.
 */
bool st_crash_read_core(struct symtrail *symbolizer, const char *path, const char *exe,
                        struct st_crash *crash, struct st_error *err);

/* See target/ptrace_stop.h for how its threads are stopped. */
bool st_crash_read_process(struct symtrail *symbolizer, pid_t pid, struct st_crash *crash,
                           struct st_error *err);

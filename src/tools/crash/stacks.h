/*
 * Cores, minidumps and live processes as crashes. Each call fills an empty crash with all threads,
 * named, and with their arguments; and with their locals, if the crash `has_locals`.
 */
#pragma once

#include "target/target.h"
#include "tools/crash/model.h"

/*
 * `exe` is the program's file, or NULL; it must outlive the crash. Any thread may call these.
 * Errors name the file.
 */
bool st_crash_read_core(struct symtrail *symbolizer, const char *path, const char *exe,
                        struct st_crash *crash, struct st_error *err);
bool st_crash_read_minidump(struct symtrail *symbolizer, const char *path, const char *exe,
                            struct st_crash *crash, struct st_error *err);

/*
 * Each thread is stopped while its stack is copied; see target/ptrace_stop.h. For locals, and to
 * prove a deadlock, all are then stopped together and read again.
 */
bool st_crash_read_process(struct symtrail *symbolizer, pid_t pid, struct st_crash *crash,
                           struct st_error *err);

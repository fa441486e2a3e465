/* ELF cores as crashes. */
#pragma once

#include "base/error.h"
#include "tools/crash/model.h"

/*
 * Fills an empty crash with all threads, named. `exe` is the program's file, or NULL; it must
 * outlive the crash. Any thread may call it. Errors name the file.
 */
bool st_crash_read_core(struct symtrail *symbolizer, const char *path, const char *exe,
                        struct st_crash *crash, struct st_error *err);

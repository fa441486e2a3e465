/* ELF cores as crashes. */
#pragma once

#include "base/error.h"
#include "tools/crash/model.h"

/* Whether a file that begins with these bytes is a core, or is compressed and so may be one. */
bool st_crash_is_core(const uint8_t *head, size_t size);

/*
 * Fills an empty crash with all threads, named. `exe` is the program's file, or NULL; it must
 * outlive the crash. Any thread may call it. Errors name the file.
 */
bool st_crash_read_core(struct symtrail *symbolizer, const char *path, const char *exe,
                        struct st_crash *crash, struct st_error *err);

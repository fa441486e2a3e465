/* Unwinding threads into a crash: what cores and live processes share. */
#pragma once

#include "tools/crash/model.h"
#include "unwind/space.h"

/* Adds a thread with no frames. NULL when memory is out. */
struct st_crash_thread *st_crash_begin_thread(struct st_crash *crash,
                                              const struct st_thread *thread);

/* Unwinds into the last thread that was added, and returns why it stopped. Nothing has names yet.
 */
struct st_stop st_crash_unwind(struct st_crash *crash, const struct st_unwind_target *target,
                               const struct st_registers *registers);

/* Names all frames as one batch, and lists the files that could not be used. */
bool st_crash_name_frames(struct st_crash *crash, struct symtrail_source *source,
                          struct st_address_space *space, struct st_error *err);

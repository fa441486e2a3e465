/* The machine that we run on, as /proc shows it. */
#pragma once

#include "base/error.h"
#include "base/vec.h"

/* Whether /proc numbers processes as we do, which it does not after a bare `unshare --pid`. */
bool st_proc_is_ours(void);

/* The inode of our PID namespace; 0 if it cannot be told. */
uint32_t st_pid_namespace(void);

/* Whether every process of the machine is in our PID namespace. */
bool st_sees_whole_machine(void);

/* Appends the ids of a process's threads, or with 0 those of all processes. */
bool st_list_tasks(uint32_t pid, st_u32s *ids, struct st_error *err);

/* The number in a file of /proc/sys/kernel, or `fallback`. */
long st_kernel_setting(const char *name, long fallback);

/* The clock of perf events and BPF: CLOCK_MONOTONIC, without the offset of a time namespace. */
uint64_t st_event_clock_ns(void);

/* What CLOCK_REALTIME showed at a time of that clock. */
uint64_t st_real_time_of_event(uint64_t event_ns);

/* Whether no thread or process has this id, not even one that is yet to be waited for. */
bool st_task_is_gone(uint32_t id);

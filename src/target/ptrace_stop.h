/*
 * Looking at the threads of a live process, with ptrace.
 *
 * All threads are asked to stop before any goes on, and each goes on as soon as it has been seen.
 * No signal is sent or lost, and a process that job control has stopped stays so. The tracer is a
 * thread of its own, so the kernel lets everything go when that ends, however it does.
 */
#pragma once

#include "target/target.h"

/* Appends the process's threads, with their ids and names. */
bool st_list_threads(pid_t pid, st_threads *threads, struct st_error *err);

/* Where a thread that sleeps has left user space. It is not stopped. False if it runs, or is gone.
 */
bool st_thread_sleeps_at(pid_t pid, uint64_t tid, uint64_t *sp, uint64_t *pc);

/* It runs on the tracer's thread, and should be quick. */
typedef void st_ptrace_visitor(void *context, struct st_thread *thread, enum st_thread_state state);

/* Fills in each thread's registers and visits it while it stands still. Dead ones are left out. */
bool st_ptrace_stop_threads(const struct st_target *target, st_threads *threads,
                            st_ptrace_visitor *visitor, void *context, struct st_error *err);

/*
 * Calls work(context), on the tracer's thread, while all threads stand still. It fills the
 * target's empty list first; a thread that is dead or did not stop in time has no known register.
 */
bool st_ptrace_stop_process(struct st_target *target, void (*work)(void *context), void *context,
                            struct st_error *err);

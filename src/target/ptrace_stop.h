/*
 * Looking at the threads of a live process, with ptrace.
 *
 * All threads are asked to stop before any goes on, and each goes on as soon as it has been seen.
 * No signal is sent or lost, and a process that job control has stopped stays so. The tracer is a
 * thread of its own, so the kernel lets everything go when that ends, however it does.
 */
#pragma once

#include <sys/types.h>

#include "arch/memory.h"
#include "arch/thread.h"
#include "base/error.h"

/* The EM_ number of the processes that can be paused: those of our own machine. */
uint16_t st_native_machine(void);

/* Appends the process's threads, with their ids and names. */
bool st_list_threads(pid_t pid, st_threads *threads, struct st_error *err);

enum st_ptrace_outcome {
    ST_PAUSED,
    ST_PTRACE_BLOCKED,   /* it waits in the kernel and cannot stop; only its pc and sp are known */
    ST_PTRACE_NO_ANSWER, /* it did not stop in time, and no register is known */
};

/* It runs on the tracer's thread, and should be quick. */
typedef void st_ptrace_visitor(void *context, struct st_thread *thread,
                               enum st_ptrace_outcome outcome);

/* Fills in each thread's registers and visits it while it stands still. Dead ones are left out. */
bool st_ptrace_stop_threads(pid_t pid, st_threads *threads, st_ptrace_visitor *visit, void *context,
                            struct st_error *err);

/*
 * Calls work(context), on the tracer's thread, while all threads stand still. It fills the empty
 * list first; a thread that is dead or did not stop in time has no known register.
 */
bool st_ptrace_stop_process(pid_t pid, st_threads *threads, void (*work)(void *context),
                            void *context, struct st_error *err);

/* Copies up to `size` bytes from the process of a thread, and returns how many were there. */
size_t st_copy_from_thread(uint64_t tid, uint64_t runtime_addr, void *to, size_t size);

/* The memory of a thread that stands still. Set `tid`, and zero the rest. */
struct st_paused_memory {
    uint64_t tid;
    bool has_page;
    uint64_t page_addr;
    uint8_t page[4096];
};

/* For st_memory.read, with a struct st_paused_memory as its context. */
enum st_memory_status st_paused_memory_read(void *context, uint64_t runtime_addr, void *to,
                                            size_t size);

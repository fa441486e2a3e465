/*
 * Running one function on several threads. The threads last for one call, so the library leaves
 * none behind in its host, and the host may fork.
 */
#pragma once

#include <pthread.h>

#include "base/macros.h"

#define ST_MAX_JOBS 256

/* The number of processors that this process may run on. */
unsigned st_processor_count(void);

/*
 * Calls work(context) on up to `jobs` threads, the caller's among them, and waits for all.
 * The calls share out the work themselves: there are fewer if threads cannot be started.
 */
void st_run_parallel(unsigned jobs, void (*work)(void *context), void *context);

/* pthread_create, for a thread that takes none of the signals meant for the host's own threads. */
int st_start_thread(pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *),
                    void *argument);

/* Calls work(context) on a new thread with this much stack, and waits. False if it cannot. */
bool st_run_on_stack(size_t stack_size, void (*work)(void *context), void *context);

/* How many bytes of the calling thread's stack are left; 0 if that cannot be told. */
size_t st_stack_left(void);

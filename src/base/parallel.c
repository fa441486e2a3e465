#include "base/parallel.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>

struct job {
    void (*work)(void *context);
    void *context;
    const cpu_set_t *allowed; /* where the thread may go once it runs; NULL if anywhere */
};

unsigned st_processor_count(void)
{
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) != 0) {
        return 1;
    }
    return (unsigned)st_min((unsigned)CPU_COUNT(&allowed), ST_MAX_JOBS);
}

static void *run_job(void *argument)
{
    const struct job *job = argument;
    if (job->allowed) {
        sched_setaffinity(0, sizeof *job->allowed, job->allowed);
    }
    job->work(job->context);
    return NULL;
}

int st_start_thread(pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *),
                    void *argument)
{
    static const int caused_by_the_thread[] = {SIGBUS, SIGSEGV, SIGFPE, SIGILL, SIGPIPE, SIGPROF};
    sigset_t blocked;
    sigset_t previous;
    sigfillset(&blocked);
    for (size_t i = 0; i < ST_COUNT(caused_by_the_thread); i++) {
        sigdelset(&blocked, caused_by_the_thread[i]);
    }

    pthread_sigmask(SIG_BLOCK, &blocked, &previous);
    int cause = pthread_create(thread, attributes, run, argument);
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    return cause;
}

static bool start(pthread_t *thread, const pthread_attr_t *attributes, struct job *job)
{
    return st_start_thread(thread, attributes, run_job, job) == 0;
}

/*
 * Linux often queues a new thread behind its parent, and moves it to an idle processor only
 * milliseconds later. That is longer than many a batch takes, so a thread starts elsewhere.
 */
static bool start_elsewhere(pthread_attr_t *attributes, cpu_set_t *allowed)
{
    int here = sched_getcpu();
    if (here < 0 || sched_getaffinity(0, sizeof *allowed, allowed) != 0) {
        return false;
    }

    cpu_set_t others = *allowed;
    CPU_CLR((size_t)here, &others);
    return CPU_COUNT(&others) > 0 &&
           pthread_attr_setaffinity_np(attributes, sizeof others, &others) == 0;
}

void st_run_parallel(unsigned jobs, void (*work)(void *context), void *context)
{
    pthread_attr_t attributes;
    if (jobs <= 1 || pthread_attr_init(&attributes) != 0) {
        work(context);
        return;
    }

    cpu_set_t allowed;
    struct job job = {work, context, start_elsewhere(&attributes, &allowed) ? &allowed : NULL};
    pthread_t threads[ST_MAX_JOBS];
    unsigned started = 0;
    while (started + 1 < st_min(jobs, ST_MAX_JOBS) && start(&threads[started], &attributes, &job)) {
        started++;
    }
    pthread_attr_destroy(&attributes);

    work(context);
    for (unsigned i = 0; i < started; i++) {
        pthread_join(threads[i], NULL);
    }
}

bool st_run_on_stack(size_t stack_size, void (*work)(void *context), void *context)
{
    pthread_attr_t attributes;
    if (pthread_attr_init(&attributes) != 0) {
        return false;
    }

    struct job job = {work, context, NULL};
    pthread_t thread;
    bool started = pthread_attr_setstacksize(&attributes, stack_size) == 0 &&
                   start(&thread, &attributes, &job);
    pthread_attr_destroy(&attributes);
    if (started) {
        pthread_join(thread, NULL);
    }
    return started;
}

size_t st_stack_left(void)
{
    static _Thread_local void *lowest;
    static _Thread_local size_t size;
    pthread_attr_t attributes;
    if (!lowest && pthread_getattr_np(pthread_self(), &attributes) == 0) {
        pthread_attr_getstack(&attributes, &lowest, &size);
        pthread_attr_destroy(&attributes);
    }

    /* A fiber runs outside its thread's stack. */
    size_t left = (uintptr_t)__builtin_frame_address(0) - (uintptr_t)lowest;
    return left < size ? left : 0;
}

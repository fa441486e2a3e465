/* waiting MODE [NUMBER]: threads that wait in known ways. */
#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define FRAME __attribute__((noipa))

static volatile unsigned long sink;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int pipes[2][2];
static int number;

static double ms_of(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * 1e3 + now.tv_nsec / 1e6;
}

FRAME void burn(double ms)
{
    for (double end = ms_of(CLOCK_THREAD_CPUTIME_ID) + ms; ms_of(CLOCK_THREAD_CPUTIME_ID) < end;) {
        for (int i = 0; i < 20000; i++) {
            sink += i;
        }
    }
}

FRAME void rest(double ms)
{
    usleep(ms * 1000);
    sink++;
}

struct account {
    double now, running, runnable; /* in ms; the last is -1 if the kernel does not tell */
};

/* The kernel's own account of the thread, at one moment: it has not waited in between. */
static struct account read_account(void)
{
    struct account account = {.runnable = -2};
    for (double before = -3; before != account.runnable;) {
        before = account.runnable;
        account.now = ms_of(CLOCK_MONOTONIC);
        account.running = ms_of(CLOCK_THREAD_CPUTIME_ID);

        double ns;
        FILE *file = fopen("/proc/thread-self/schedstat", "r");
        account.runnable = file && fscanf(file, "%*f %lf", &ns) == 1 ? ns / 1e6 : -1;
        if (file) {
            fclose(file);
        }
    }
    return account;
}

/* Of a thread that has not blocked yet. */
static double birth_ms(void)
{
    struct account account = read_account();
    return account.now - account.running - (account.runnable > 0 ? account.runnable : 0);
}

/* It prints "TID WALL RUNNING RUNNABLE" in ms. */
static void account(double began_ms)
{
    struct account end = read_account();
    dprintf(2, "account %d %f %f %f\n", gettid(), end.now - began_ms, end.running, end.runnable);
}

FRAME void *work_and_rest(void *percent)
{
    double began_ms = birth_ms();
    for (int i = 0; i < 8; i++) {
        burn((long)percent);
        rest(100 - (long)percent);
    }
    account(began_ms);
    return NULL;
}

FRAME void *hold_lock(void *unused)
{
    for (int i = 0; i < 5; i++) {
        pthread_mutex_lock(&lock);
        rest(20);
        pthread_mutex_unlock(&lock);
        sink++;
    }
    return unused;
}

FRAME void *bounce(void *side)
{
    double began_ms = birth_ms();
    char byte = 0;
    int mine = side != NULL;
    for (int i = 0; i < number; i++) {
        sink += mine ? write(pipes[0][1], &byte, 1) : 0;
        sink += read(pipes[mine][0], &byte, 1);
        sink += mine ? 0 : write(pipes[1][1], &byte, 1);
    }
    account(began_ms);
    return NULL;
}

FRAME void *sleep_forever(void *unused)
{
    for (;;) {
        pause();
        sink++;
    }
    return unused;
}

FRAME void *burn_forever(void *unused)
{
    dprintf(1, "%d\n", gettid());
    for (;;) {
        burn(1000);
    }
    return unused;
}

static void run_two(void *(*first)(void *), void *one, void *(*second)(void *), void *other)
{
    pthread_t threads[2];
    pthread_create(&threads[0], NULL, first, one);
    pthread_create(&threads[1], NULL, second, other);
    pthread_join(threads[0], NULL);
    pthread_join(threads[1], NULL);
}

static void start_sleepers(void)
{
    pthread_t thread;
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 1 << 17);
    for (int i = 0; i < number; i++) {
        pthread_create(&thread, &small, sleep_forever, NULL);
    }
    dprintf(1, "%d\n", getpid());
    sleep_forever(NULL);
}

static void keep_to_one_processor(void)
{
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    sched_setaffinity(0, sizeof one, &one);
}

int main(int argc, char **argv)
{
    const char *mode = argv[1];
    number = argc > 2 ? atoi(argv[2]) : 0;
    if (strcmp(mode, "split") == 0) {
        keep_to_one_processor();
        run_two(work_and_rest, (void *)70, work_and_rest, (void *)20);
    } else if (strcmp(mode, "lock") == 0) {
        run_two(hold_lock, NULL, hold_lock, NULL);
    } else if (strcmp(mode, "bounce") == 0 && pipe(pipes[0]) == 0 && pipe(pipes[1]) == 0) {
        keep_to_one_processor();
        run_two(bounce, NULL, bounce, pipes);
    } else if (strcmp(mode, "sleepers") == 0) {
        start_sleepers();
    } else if (strcmp(mode, "burners") == 0) {
        run_two(burn_forever, NULL, burn_forever, NULL);
    }
    return 0;
}

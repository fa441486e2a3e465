/* Keeps starting threads, and says when half are there. Each works once all have started. */
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#define THREADS 600

static pthread_barrier_t all_started;

static void *work(void *unused)
{
    pthread_barrier_wait(&all_started);
    for (struct timespec used = {0}; used.tv_nsec < 2000000;) {
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    }
    return unused;
}

int main(void)
{
    static pthread_t threads[THREADS];
    pthread_barrier_init(&all_started, NULL, THREADS + 1);
    for (int i = 0; i < THREADS; i++) {
        pthread_create(&threads[i], NULL, work, NULL);
        if (i == THREADS / 2) {
            dprintf(1, "\n");
        }
        usleep(i > THREADS / 2 ? 300 : 0);
    }

    /* The test tells it to go on once the first sample shows that the profiler has attached. */
    for (struct pollfd input = {0, POLLIN}; poll(&input, 1, 0) == 0;) {
    }
    sleep(1);
    pthread_barrier_wait(&all_started);
    for (int i = 0; i < THREADS; i++) {
        pthread_join(threads[i], NULL);
    }
    return 0;
}

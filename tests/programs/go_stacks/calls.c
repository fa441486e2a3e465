//go:build cgo

#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

void callback(int depth, int mode);

static volatile long sink;

/* At the bottom, mode 0 faults in Go, 1 aborts in C, and 2 waits in C. */
__attribute__((noinline)) void descend(int depth, int mode)
{
    if (depth >= 0) {
        callback(depth, mode);
    } else if (mode == 1) {
        abort();
    } else {
        sink = write(1, "\n", 1);
        while (pause()) {
        }
    }
    sink++;
}

static void *thread_main(void *unused)
{
    descend(0, 0);
    return unused;
}

void in_thread(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, thread_main, NULL);
    pthread_join(thread, NULL);
}

void burn(void)
{
    for (long i = 0; i < 150000000; i++) {
        sink += i;
    }
}

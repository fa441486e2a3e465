/* Does what its argument names: spin for a profiler, overflow for ASan, or race for TSan. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

volatile long shared_total;

static inline __attribute__((always_inline)) void poke(volatile char *place)
{
    *place = 1; /* POKE */
}

__attribute__((noinline)) void overflow(size_t size)
{
    poke((char *)malloc(size) + size); /* OVERFLOW */
}

__attribute__((noinline)) void *race(void *unused)
{
    shared_total++; /* RACE */
    return unused;
}

__attribute__((noinline)) void spin(void)
{
    while (shared_total++ < 50000000) {} /* SPIN */
}

int main(int argc, char **argv)
{
    pthread_t thread;
    if (strcmp(argv[argc - 1], "overflow") == 0) {
        overflow(8);
    } else if (strcmp(argv[argc - 1], "race") == 0) {
        pthread_create(&thread, NULL, race, NULL);
        while (shared_total == 0) {}
        race(NULL);
        pthread_join(thread, NULL);
    } else {
        spin();
    }
    return 0;
}

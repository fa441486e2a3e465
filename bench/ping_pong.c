/*
 * ping_pong SLICES: a subject for profilers. Two processes on one processor pass a byte through
 * pipes. It does the same number of rounds SLICES times, and prints each slice's milliseconds.
 */
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#define ROUNDS 10000

static double now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

static void keep_to_this_processor(void)
{
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET((size_t)sched_getcpu(), &one);
    sched_setaffinity(0, sizeof one, &one);
}

int main(int argc, char **argv)
{
    int there[2];
    int back[2];
    char byte = 0;
    keep_to_this_processor();
    if (pipe(there) != 0 || pipe(back) != 0) {
        return 1;
    }
    if (fork() == 0) {
        close(there[1]);
        while (read(there[0], &byte, 1) == 1 && write(back[1], &byte, 1) == 1) {
        }
        return 0;
    }

    for (long left = argc > 1 ? strtol(argv[1], NULL, 10) : 1; left > 0; left--) {
        double start = now_ms();
        for (int i = 0; i < ROUNDS; i++) {
            if (write(there[1], &byte, 1) != 1 || read(back[0], &byte, 1) != 1) {
                return 1;
            }
        }
        printf("%.4f\n", now_ms() - start);
    }
    return 0;
}

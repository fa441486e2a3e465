/*
 * steady SLICES: a subject for profilers. It does the same work SLICES times, twenty calls deep,
 * and prints each slice's milliseconds.
 */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define DEPTH 20
#define STEPS 40000000

static double now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

/* Each step waits for the last, so its speed hardly depends on what else the core runs. */
__attribute__((noinline)) static uint64_t work(int depth, uint64_t value)
{
    volatile uint64_t locals[16];
    locals[0] = (uintptr_t)__builtin_frame_address(0); /* so it keeps a frame pointer */
    if (depth > 0) {
        return work(depth - 1, value) ^ locals[0];
    }
    for (int i = 0; i < STEPS; i++) {
        value = value * value + 1;
    }
    return value;
}

int main(int argc, char **argv)
{
    volatile uint64_t value = 1;
    for (long left = argc > 1 ? strtol(argv[1], NULL, 10) : 1; left > 0; left--) {
        double start = now_ms();
        value = work(DEPTH, value);
        printf("%.4f\n", now_ms() - start);
    }
    return 0;
}

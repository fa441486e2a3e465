/*
 * warm FILE warm|warm-raw THREADS < ADDRESSES: prints the nanoseconds that a lookup takes through
 * the library once its caches are full, with every frame visited. bench/peers does the same.
 */
#include <pthread.h>
#include <string.h>
#include <symtrail/symtrail.h>
#include <time.h>

#include "../tests/drivers/read_addresses.h"

#define PASSES 7
#define BATCH 256
#define MAX_THREADS 64

static struct symtrail_source *source;
static size_t count;
static pthread_barrier_t all_ready;

static double now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

static void pass(void)
{
    struct symtrail_result results[BATCH];
    for (size_t first = 0; first < count; first += BATCH) {
        size_t size = count - first < BATCH ? count - first : BATCH;
        if (symtrail_lookup(source, addresses + first, size, 0, results) != 0) {
            abort();
        }
        for (size_t i = 0; i < size; i++) {
            for (const struct symtrail_frame *frame = &results[i].frame; frame;
                 frame = frame->caller) {
                __asm__ volatile("" : : "r"(frame->function), "r"(frame->file), "r"(frame->line));
            }
        }
    }
}

/* Every thread makes whole passes, in step with the others. */
static void *time_passes(void *result)
{
    double best = 1e30;
    for (int i = 0; i < PASSES; i++) {
        pthread_barrier_wait(&all_ready);
        double start = now_ns();
        pass();
        pthread_barrier_wait(&all_ready);
        double elapsed = now_ns() - start;
        best = elapsed < best ? elapsed : best;
    }
    if (result) {
        *(double *)result = best;
    }
    return NULL;
}

int main(int argc, char **argv)
{
    unsigned thread_count = argc == 4 ? (unsigned)strtoul(argv[3], NULL, 10) : 0;
    if (thread_count == 0 || thread_count > MAX_THREADS) {
        (void)fputs("usage: warm FILE warm|warm-raw THREADS < ADDRESSES\n", stderr);
        return 2;
    }

    struct symtrail_options options = {.size = sizeof options, .jobs = 1};
    options.flags = strcmp(argv[2], "warm-raw") == 0 ? SYMTRAIL_NO_DEMANGLE : 0;
    struct symtrail_error error;
    struct symtrail *symbolizer = symtrail_new(&options, &error);
    source = symbolizer ? symtrail_open_file(symbolizer, argv[1], &error) : NULL;
    if (!source) {
        (void)fprintf(stderr, "%s\n", error.message);
        return 1;
    }
    count = read_addresses();
    pass();

    pthread_t threads[MAX_THREADS];
    pthread_barrier_init(&all_ready, NULL, thread_count);
    for (unsigned i = 1; i < thread_count; i++) {
        pthread_create(&threads[i], NULL, time_passes, NULL);
    }
    double best;
    time_passes(&best);
    for (unsigned i = 1; i < thread_count; i++) {
        pthread_join(threads[i], NULL);
    }
    printf("%.1f\n", best / (double)(count * thread_count));
    return 0;
}

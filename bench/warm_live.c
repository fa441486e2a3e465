/*
 * warm_live PID|kernel BATCH < ADDRESSES: prints the nanoseconds that a lookup in a live target
 * takes on one thread once the caches are full. The check of each batch's mappings is included.
 */
#include <string.h>
#include <symtrail/symtrail.h>
#include <time.h>

#include "../tests/drivers/read_addresses.h"

#define PASSES 7
#define MAX_BATCH 4096

static double pass_ns(struct symtrail_source *source, size_t count, size_t batch)
{
    static struct symtrail_result results[MAX_BATCH];
    struct timespec start;
    struct timespec end;
    clock_gettime(CLOCK_MONOTONIC, &start);
    for (size_t first = 0; first < count; first += batch) {
        size_t size = count - first < batch ? count - first : batch;
        if (symtrail_lookup(source, addresses + first, size, 0, results) != 0) {
            abort();
        }
        for (size_t i = 0; i < size; i++) {
            for (const struct symtrail_frame *at = &results[i].frame; at; at = at->caller) {
                __asm__ volatile("" : : "r"(at->function), "r"(at->file), "r"(at->line));
            }
        }
    }
    clock_gettime(CLOCK_MONOTONIC, &end);
    return (double)(end.tv_sec - start.tv_sec) * 1e9 + (double)(end.tv_nsec - start.tv_nsec);
}

int main(int argc, char **argv)
{
    size_t batch = argc == 3 ? strtoul(argv[2], NULL, 10) : 0;
    if (batch == 0 || batch > MAX_BATCH) {
        (void)fputs("usage: warm_live PID|kernel BATCH < ADDRESSES\n", stderr);
        return 2;
    }

    struct symtrail_error error;
    struct symtrail_options options = {.size = sizeof options, .jobs = 1};
    struct symtrail *symbolizer = symtrail_new(&options, &error);
    struct symtrail_source *source = NULL;
    if (symbolizer && strcmp(argv[1], "kernel") == 0) {
        source = symtrail_open_kernel(symbolizer, NULL, &error);
    } else if (symbolizer) {
        source = symtrail_open_process(symbolizer, (int)strtol(argv[1], NULL, 10), &error);
    }
    if (!source) {
        (void)fprintf(stderr, "%s\n", error.message);
        return 1;
    }

    size_t count = read_addresses();
    double best = pass_ns(source, count, batch);
    for (int i = 0; i < PASSES; i++) {
        double elapsed = pass_ns(source, count, batch);
        best = elapsed < best ? elapsed : best;
    }
    printf("%.1f\n", best / (double)count);
    return 0;
}

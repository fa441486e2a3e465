/* Percentiles of durations, in fixed memory: buckets widen with the value, as in HdrHistogram. */
#pragma once

#include "base/vec.h"
#include "tools/async/summary.h"

/* A zeroed one is empty. */
struct st_histogram {
    st_u64s buckets;
    uint64_t count;
    uint64_t total_ns;
    uint64_t longest_ns;
};

void st_histogram_add(struct st_histogram *histogram, uint64_t ns);

/* Of the values of both. `more` may be NULL. */
struct st_durations st_histogram_read(const struct st_histogram *histogram,
                                      const struct st_histogram *more);

void st_histogram_free(struct st_histogram *histogram);

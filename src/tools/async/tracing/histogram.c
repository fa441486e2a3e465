#include "tools/async/tracing/histogram.h"

#include "base/must.h"

#define PRECISION 5 /* bits of a value, after its highest */

static size_t bucket_of(uint64_t ns)
{
    unsigned shift = (unsigned)st_max(st_bit_width(ns), PRECISION + 1) - (PRECISION + 1);
    return ((size_t)shift << PRECISION) + (size_t)(ns >> shift);
}

static uint64_t middle_of(size_t bucket)
{
    size_t shift = st_max(bucket >> PRECISION, 1) - 1;
    uint64_t lowest = (uint64_t)(bucket - (shift << PRECISION)) << shift;
    return lowest + ((uint64_t)1 << shift) / 2;
}

void st_histogram_add(struct st_histogram *histogram, uint64_t ns)
{
    size_t bucket = bucket_of(ns);
    st_must(st_vec_extend(&histogram->buckets, bucket + 1));
    histogram->buckets.items[bucket]++;
    histogram->count++;
    histogram->total_ns += ns;
    histogram->longest_ns = st_max(histogram->longest_ns, ns);
}

static uint64_t count_in(const struct st_histogram *histogram, size_t bucket)
{
    return bucket < histogram->buckets.count ? histogram->buckets.items[bucket] : 0;
}

/* By the nearest rank. */
static uint64_t percentile(const struct st_histogram *first, const struct st_histogram *second,
                           const struct st_durations *all, uint64_t percent)
{
    uint64_t rank = (all->count * percent + 99) / 100;
    if (rank == all->count) {
        return all->longest_ns;
    }

    size_t bucket = 0;
    for (uint64_t seen = 0; (seen += count_in(first, bucket) + count_in(second, bucket)) < rank;) {
        bucket++;
    }
    return st_min(middle_of(bucket), all->longest_ns);
}

struct st_durations st_histogram_read(const struct st_histogram *histogram,
                                      const struct st_histogram *more)
{
    static const struct st_histogram empty;
    more = more ? more : &empty;
    struct st_durations all = {
        .count = histogram->count + more->count,
        .total_ns = histogram->total_ns + more->total_ns,
        .longest_ns = st_max(histogram->longest_ns, more->longest_ns),
    };
    all.median_ns = percentile(histogram, more, &all, 50);
    all.p99_ns = percentile(histogram, more, &all, 99);
    return all;
}

void st_histogram_free(struct st_histogram *histogram)
{
    st_vec_free(&histogram->buckets);
    *histogram = (struct st_histogram){0};
}

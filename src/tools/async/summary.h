/* What tracing has measured of each function, over all its instances. It is in a tree's arena. */
#pragma once

#include "base/macros.h"

/* Of a set of durations. The percentiles are within 2%. */
struct st_durations {
    uint64_t count;
    uint64_t total_ns;
    uint64_t median_ns;
    uint64_t p99_ns;
    uint64_t longest_ns;
};

struct st_waker_count {
    const char *waker;
    uint64_t count;
};

/* The waits at one .await, or all those of a written future. */
struct st_await_summary {
    const char *file; /* NULL for a written future */
    uint32_t line;
    struct st_durations waits;           /* each from the end of a poll to the next, or to now */
    uint64_t still_waiting;              /* so many of those have not ended */
    struct st_durations queued;          /* their last parts, from the wake on */
    const struct st_waker_count *wakers; /* the most frequent first */
    size_t waker_count;
};

struct st_function_summary {
    const char *name;
    uint64_t calls;                /* the instances that were polled */
    uint64_t poll_count;           /* or the calls of a sync helper */
    bool is_hot;                   /* so its ends are not seen, and the next four are zero */
    struct st_durations polls;     /* their lengths */
    struct st_durations latencies; /* from an instance's first poll to its return */
    uint64_t slowest_cid;          /* the one with the longest of those, or 0 */
    uint64_t dropped;              /* instances that ended without returning */
    uint64_t wait_ns;
    const struct st_await_summary *awaits; /* the longest in all first */
    size_t await_count;
};

struct st_async_summary {
    const struct st_function_summary *functions; /* by their time in polls and waits, most first */
    size_t count;
    bool is_partial; /* events were lost, so each count and total is a lower bound */
};

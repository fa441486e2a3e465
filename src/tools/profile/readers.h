/*
 * Reading the lanes of all processors into one flow of samples, in order of time.
 *
 * Most of the work is to update the mirrors and to unwind. When many samples wait, several threads
 * do that ahead, a lane at a time. Such a thread leaves a lane at the first sample whose process
 * has changed its code since the last read, because those changes must be applied first, in order.
 */
#pragma once

#include "tools/profile/frames.h"
#include "tools/profile/lane.h"
#include "tools/profile/perf.h"

struct st_unwound_lane;

/* Set the first members, and zero the rest. */
struct st_readers {
    st_lanes *lanes;
    struct st_perf *changes;
    struct st_tasks *tasks;
    const struct st_sampling *sampling;
    unsigned jobs;

    _Atomic uint64_t helper_ns; /* the processor time of all threads but the caller's */

    /* The rest is private. */
    struct st_unwound_lane *unwound; /* one for each lane */
    st_u64s times;                   /* of each lane's next sample */
    struct st_map changed_ns;        /* from a pid to the time of its first change that waits */
    uint64_t until_ns;
    pthread_t caller;
    atomic_size_t next_lane;
};

void st_readers_free(struct st_readers *readers);

/* Delivers the samples and the changes from before a time. */
void st_readers_read(struct st_readers *readers, uint64_t until_ns,
                     const struct st_listener *listener);

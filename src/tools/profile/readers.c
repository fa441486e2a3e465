#include "tools/profile/readers.h"

#include "base/clock.h"
#include "base/must.h"
#include "base/parallel.h"

/* Less is read sooner than a thread starts. */
#define BYTES_PER_READER (128 * ST_KIB)
#define MOST_ADDRESSES_AHEAD ST_MIB

struct unwound_sample {
    struct st_sample sample; /* its pointers are void */
    size_t user_depth;
    enum st_cut cut;
};

struct st_unwound_lane {
    ST_VEC(struct unwound_sample) samples;
    st_u64s addresses; /* each sample's of the kernel, and then its pcs */
    size_t next_sample;
    size_t next_address;
    struct st_user_frames frames;
};

void st_readers_free(struct st_readers *readers)
{
    for (size_t i = 0; i < readers->times.count; i++) {
        st_vec_free(&readers->unwound[i].samples);
        st_vec_free(&readers->unwound[i].addresses);
        st_vec_free(&readers->unwound[i].frames.pcs);
    }
    free(readers->unwound);
    st_vec_free(&readers->times);
    st_map_free(&readers->changed_ns);
}

static void unwind_lane(struct st_readers *readers, struct st_lane_reader *lane,
                        struct st_unwound_lane *out)
{
    while (out->addresses.count < MOST_ADDRESSES_AHEAD && st_lane_peek(lane) < readers->until_ns) {
        struct st_sample sample;
        struct st_registers registers;
        st_lane_decode(lane, &sample, &registers);
        uint64_t changed_ns = st_map_get(&readers->changed_ns, sample.pid);
        if ((changed_ns && changed_ns <= sample.time_ns) ||
            !st_unwind_known_task(readers->tasks, &sample, readers->sampling, &out->frames)) {
            return;
        }

        const st_u64s *pcs = &out->frames.pcs;
        st_vec_add(&out->samples, (struct unwound_sample){sample, pcs->count, out->frames.cut});
        st_must(st_vec_append(&out->addresses, sample.kernel, sample.kernel_depth) &&
                st_vec_append(&out->addresses, pcs->items, pcs->count) &&
                st_vec_reserve(&out->addresses, 1));
        st_lane_pop(lane);
    }
}

static void unwind_lanes(void *context)
{
    struct st_readers *readers = context;
    for (size_t i; (i = readers->next_lane++) < readers->lanes->count;) {
        unwind_lane(readers, &readers->lanes->items[i], &readers->unwound[i]);
    }
    if (!pthread_equal(pthread_self(), readers->caller)) {
        readers->helper_ns += st_clock_ns(CLOCK_THREAD_CPUTIME_ID);
    }
}

static void unwind_ahead(struct st_readers *readers)
{
    uint64_t total = 0;
    uint64_t largest = 0;
    ST_VEC_EACH (lane, readers->lanes) {
        uint64_t backlog = st_lane_backlog(lane);
        total += backlog;
        largest = st_max(largest, backlog);
    }

    /* One lane is one thread's work, so the others must have enough for the rest. */
    unsigned jobs = (unsigned)st_min(readers->jobs, 1 + (total - largest) / BYTES_PER_READER);
    st_must(st_map_reset(&readers->changed_ns, 1));
    if (jobs > 1 && st_perf_list_changes(readers->changes, &readers->changed_ns)) {
        readers->next_lane = 0;
        readers->caller = pthread_self();
        st_run_parallel(jobs, unwind_lanes, readers);
    }
}

static uint64_t next_time(struct st_readers *readers, size_t index)
{
    struct st_unwound_lane *unwound = &readers->unwound[index];
    if (unwound->next_sample < unwound->samples.count) {
        return unwound->samples.items[unwound->next_sample].sample.time_ns;
    }
    unwound->samples.count = unwound->addresses.count = 0;
    unwound->next_sample = unwound->next_address = 0;
    return st_lane_peek(&readers->lanes->items[index]);
}

static void deliver_unwound(struct st_unwound_lane *unwound, const struct st_listener *listener)
{
    struct unwound_sample *next = &unwound->samples.items[unwound->next_sample++];
    uint64_t *addresses = unwound->addresses.items + unwound->next_address;
    struct st_user_frames frames = {
        .pcs = {.items = addresses + next->sample.kernel_depth, .count = next->user_depth},
        .cut = next->cut,
    };
    struct st_sample sample = next->sample;
    sample.kernel = addresses;
    sample.frames = &frames;
    unwound->next_address += sample.kernel_depth + next->user_depth;
    listener->sample(listener->context, &sample);
}

static void deliver_next(struct st_readers *readers, size_t index,
                         const struct st_listener *listener)
{
    if (readers->unwound[index].samples.count > 0) {
        deliver_unwound(&readers->unwound[index], listener);
        return;
    }
    struct st_lane_reader *lane = &readers->lanes->items[index];
    struct st_sample sample;
    struct st_registers registers;
    st_lane_decode(lane, &sample, &registers);
    listener->sample(listener->context, &sample);
    st_lane_pop(lane);
}

/* Whatever a sample depends on was reported before it was taken. */
void st_readers_read(struct st_readers *readers, uint64_t until_ns,
                     const struct st_listener *listener)
{
    size_t count = readers->lanes->count;
    if (!readers->unwound) {
        readers->unwound = st_xnew_array(struct st_unwound_lane, count);
        st_must(st_vec_resize(&readers->times, count));
    }
    readers->until_ns = until_ns;
    unwind_ahead(readers);

    uint64_t *times = readers->times.items;
    for (size_t i = 0; i < count; i++) {
        times[i] = next_time(readers, i);
    }
    for (uint64_t change_ns = 0;;) {
        size_t oldest = 0;
        for (size_t i = 1; i < count; i++) {
            oldest = times[i] < times[oldest] ? i : oldest;
        }
        uint64_t time_ns = st_min(times[oldest], until_ns);
        if (change_ns < time_ns) {
            change_ns = st_perf_read(readers->changes, time_ns, listener);
        }
        if (time_ns == until_ns) {
            return;
        }
        deliver_next(readers, oldest, listener);
        times[oldest] = next_time(readers, oldest);
    }
}

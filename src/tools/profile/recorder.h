/* The listener that turns events into a profile. It keeps addresses, and names nothing. */
#pragma once

#include "tools/profile/frames.h"
#include "tools/profile/stream.h"

struct st_recorder {
    struct st_profile *profile;
    struct st_segments segments;
    struct st_generators generators;
    struct st_tasks tasks;
    uint64_t start_ns; /* of the profile, by st_event_clock_ns */
    uint64_t sample_count;
    uint64_t cuts[ST_CUT_KINDS]; /* how many samples have each */
    bool has_kernel_frames;

    /* The rest is private. */
    struct st_sample_stream *stream;
    const struct st_sampling *sampling;
    struct st_user_frames user;
    st_u32s locations;
    st_u64s pcs;
};

/* With a stream, samples go there, and the profile gets only their locations. */
void st_recorder_init(struct st_recorder *recorder, struct symtrail *symbolizer,
                      struct st_profile *profile, struct st_sample_stream *stream,
                      const struct st_sampling *sampling);
void st_recorder_free(struct st_recorder *recorder);

struct st_listener st_recorder_listener(struct st_recorder *recorder);

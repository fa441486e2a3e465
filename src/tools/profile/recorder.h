/* The listener that turns events into a profile. It keeps addresses, and names nothing. */
#pragma once

#include "tools/profile/frames.h"
#include "tools/profile/stream.h"

struct st_recorder {
    struct st_profile *profile;
    const struct st_sampling *sampling;
    struct st_segments segments;
    struct st_generators generators;
    struct st_tasks tasks;

    /* Set these, by the events' clock. Waits count only between the first two. */
    uint64_t first_ns;
    uint64_t last_ns;  /* 0 until it is known */
    uint64_t start_ns; /* of the profile, or of its current part */

    uint64_t sample_count;       /* in periods, since st_recorder_restart */
    uint64_t cuts[ST_CUT_KINDS]; /* how many of them have each */
    uint64_t heard;              /* all samples as the back end gave them */
    bool has_kernel_frames;

    /* The rest is private. */
    struct st_sample_stream *stream;
    struct st_user_frames user;
    ST_VEC(struct st_waiting_frame) streamed;
};

/* With a stream, samples go there, and the profile gets only their locations. */
void st_recorder_init(struct st_recorder *recorder, struct symtrail *symbolizer,
                      struct st_profile *profile, struct st_sample_stream *stream,
                      const struct st_sampling *sampling);
void st_recorder_free(struct st_recorder *recorder);

struct st_listener st_recorder_listener(struct st_recorder *recorder);

/* Begins the profile's next part. */
void st_recorder_restart(struct st_recorder *recorder, uint64_t start_ns);

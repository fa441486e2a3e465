/* One run of the profiler, from the start of its subjects to a profile with names. */
#pragma once

#include <poll.h>

#include "tools/profile/naming.h"
#include "tools/profile/recorder.h"
#include "tools/profile/sampler.h"

struct st_profile_session_options {
    struct st_subject_choice subjects;
    uint32_t frequency;
    uint64_t duration_ns; /* 0 for no limit */
    enum st_backend backend;
    enum st_unwinding unwinding;
    bool is_wall;
    bool symbolizes;
    struct st_sample_stream *stream; /* optional: it gets the samples, and the profile does not */

    /* Optional: called for the command, or for each process that was named, once it is sampled. */
    void (*on_start)(void *context, uint32_t pid);
    void *context;

    /* With an interval, each part but the last goes to `write_part`, and the profile restarts. */
    uint64_t rotation_ns;
    bool (*write_part)(void *context, struct st_profile *profile, struct st_error *err);
    void *part_context;
};

/* What the sampling has cost us. */
struct st_profile_costs {
    uint64_t samples;    /* as the back end gave them: a long wait is one */
    uint64_t bytes;      /* from the kernel */
    uint64_t memory;     /* of the samples, their stacks and locations */
    uint64_t reading_ns; /* of processor time, without the lookup of names */
};

struct st_profile_session {
    struct st_profile profile;
    struct st_profile_costs costs;
    struct st_namer namer; /* for st_namer_query */

    /* The rest is private. */
    const struct st_profile_session_options *options;
    struct st_sampling sampling;
    struct st_subjects subjects;
    struct st_sampler sampler;
    struct st_recorder recorder;
    int signal_fd;
    ST_VEC(struct pollfd) waits;
    uint64_t swept_ns;
    uint64_t wrong_guesses; /* the recorder's count, when the copy last grew */
};

/*
 * Samples until the subjects end, the time is up, or an ending signal comes. Those signals and
 * SIGPIPE stay blocked from then on, so that the caller gets to write the result.
 * Close the session even if it fails.
 */
bool st_profile_session_run(struct st_profile_session *session, struct symtrail *symbolizer,
                            const struct st_profile_session_options *options, struct st_error *err);

/* Returns what st_subjects_close does. */
int st_profile_session_close(struct st_profile_session *session);

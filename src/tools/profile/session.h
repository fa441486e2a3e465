/* One run of the profiler, from the start of its inferior to a profile with names. */
#pragma once

#include <poll.h>

#include "tools/profile/naming.h"
#include "tools/profile/recorder.h"
#include "tools/profile/sampler.h"

enum st_unwinding {
    ST_UNWIND_AUTO,  /* a small copy of each stack, and frame pointers past its end */
    ST_UNWIND_FP,    /* frame pointers alone */
    ST_UNWIND_DWARF, /* the largest copy that the kernel gives */
};

struct st_profile_session_options {
    char *const *command; /* it ends with NULL. Without one, `pid`; without that, all */
    uint32_t pid;
    bool diverts_output; /* the command's, to standard error */
    uint32_t frequency;
    uint64_t duration_ns; /* 0 for no limit */
    enum st_backend backend;
    enum st_unwinding unwinding;
    bool symbolizes;
    struct st_sample_stream *stream; /* optional: it gets the samples, and the profile does not */
};

struct st_profile_session {
    struct st_profile profile;

    /* The rest is private. */
    const struct st_profile_session_options *options;
    struct st_sampling sampling;
    struct st_inferior inferior;
    struct st_sampler sampler;
    struct st_recorder recorder;
    struct st_namer namer;
    int signal_fd;
    ST_VEC(struct pollfd) waits;
};

/*
 * Samples until the inferior ends, the time is up, or an ending signal comes. Those signals and
 * SIGPIPE stay blocked from then on, so that the caller gets to write the result.
 * Close the session even if it fails.
 */
bool st_profile_session_run(struct st_profile_session *session, struct symtrail *symbolizer,
                            const struct st_profile_session_options *options, struct st_error *err);

/* Returns what st_inferior_close does. */
int st_profile_session_close(struct st_profile_session *session);

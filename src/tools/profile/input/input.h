/* Reading a stored profile: our JSON, pprof or perf.data, also under gzip, zstd or xz. */
#pragma once

#include "io/file.h"
#include "profile_data/profile.h"
#include "tools/profile/kernel_opener.h"

/* For a pipe, and for what a compressed file holds. A plain file may be larger. */
#define ST_LARGEST_PROFILE (4ULL << 30)

struct st_profile_input {
    struct st_profile profile;

    /* For the readers. The names in the profile belong to these sources. */
    struct symtrail *symbolizer;
    const char *path;
    uint64_t written_ns; /* when the file was, since 1970; for a pipe, now */
    bool symbolizes;
    ST_VEC(struct symtrail_source *) sources;
    struct st_kernel_opener kernel;
    struct st_perf_replay *replay;
};

/*
 * "-" is standard input. Of a file that is cut short or damaged it reads what is whole, and a note
 * says why there is no more. With `symbolizes`, it names the addresses that have a build id and no
 * name. NULL on failure.
 */
struct st_profile_input *st_profile_input_read(struct symtrail *symbolizer, const char *path,
                                               bool symbolizes, struct st_error *err);
void st_profile_input_close(struct st_profile_input *input);

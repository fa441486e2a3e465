/* Where `symtrail profile` writes: several files, a comparison, and one set of files an interval.
 */
#pragma once

#include "cli/command.h"
#include "cli/shared/sources.h"
#include "profile_data/formats.h"
#include "tools/profile/input/input.h"

#define ST_MOST_PROFILE_OUTPUTS 16

/* A zeroed one is empty. */
struct st_profile_outputs {
    /* The flags. */
    struct st_option_list paths;
    struct st_option_list labels;
    struct st_source_flags source_flags;
    const char *base_path;
    uint64_t rotation_ns;
    bool has_format;
    bool splits_threads;
    bool normalizes;

    /* Set by st_profile_outputs_open. */
    struct st_cli *cli;
    size_t count;
    enum st_profile_format formats[ST_MOST_PROFILE_OUTPUTS];
    struct st_output files[ST_MOST_PROFILE_OUTPUTS]; /* with rotation, they are never finished */
    struct st_profile_input *base;
    struct st_source_options sources; /* off unless a page is written */
};

extern const struct st_option st_profile_output_options[];

/*
 * Checks the flags, reads the base and opens the files, so that nothing fails after a long run.
 * No file may replace `input`, which may be NULL. The symbolizer must be open.
 */
bool st_profile_outputs_open(struct st_cli *cli, struct st_profile_outputs *outputs,
                             const char *input, bool symbolizes);

bool st_profile_outputs_use_stdout(const struct st_profile_outputs *outputs);

/* Writes every file, also if one fails. With rotation, call it for each part. */
bool st_profile_outputs_write(struct st_profile_outputs *outputs, struct st_profile *profile,
                              struct st_error *err);

void st_profile_outputs_close(struct st_profile_outputs *outputs);

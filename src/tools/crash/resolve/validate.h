/* Checking a module against all that a crash says of one of its files. */
#pragma once

#include "module/build_check.h"
#include "tools/crash/log/parsed_crash.h"

/* A module that may be a file's, and how it was found. */
struct st_library_candidate {
    struct st_module *module;
    bool is_at_recorded_path; /* and the user has not pointed at it */
    bool is_renamed;          /* the crash has another name for it */
    bool needs_proof;         /* it is only a guess, so that it must be confirmed */
};

/*
 * For a file that has no build id to go by. It fails with ESTALE if the candidate may be another
 * build or file, and with ENOENT if it lacks the proof that it needs.
 */
bool st_validate(struct st_parsed_crash *parsed, const struct st_crash_file *file,
                 const struct st_library_candidate *candidate, struct st_error *why);

/* Whether the file's frames from `first` on show that the module is another build. */
bool st_frames_refute(struct st_parsed_crash *parsed, const struct st_crash_file *file,
                      struct st_module *module, size_t first);

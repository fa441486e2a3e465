/*
 * The programs and libraries that a run's crashes name. Each name is searched for once and each
 * file is read once; modules stay open until the end. A crash that is later than the search, as on
 * a live log, gets the file that has taken its place since. Any thread may ask.
 */
#pragma once

#include "locate/program_files.h"
#include "symbolize/symbolizer.h"
#include "tools/crash/resolve/load_bias.h"

struct st_libraries {
    struct symtrail *symbolizer;
    struct st_module *program; /* the one that the user named, as it was at first; or NULL */

    /* The rest is private. */
    pthread_mutex_t lock;
    struct st_dict by_name;
    ST_VEC(struct st_library *) all;
    struct st_map held; /* entries of the symbolizer's cache */
};

/* `program` may be NULL. Free the libraries also after a failure. */
bool st_libraries_init(struct st_libraries *libraries, struct symtrail *symbolizer,
                       const char *program, struct st_error *err);
void st_libraries_free(struct st_libraries *libraries);

/* A file that may be an image's, and how it was come by. */
struct st_library_candidate {
    struct st_module *module;
    bool is_at_recorded_path; /* and the user has not pointed at it */
    bool is_renamed;          /* the crash has another name for it */
    bool needs_proof;         /* it is only a guess, so that it must be confirmed */
};

/* Judges a candidate that has no build id to go by. If that will not do, it fills `why`. */
struct st_file_validator {
    enum st_fit (*validate)(void *context, const struct st_library_candidate *candidate,
                            struct st_error *why);
    void *context;
    struct timespec ran_by; /* as in st_parsed_crash */
};

struct st_library_request {
    struct st_libraries *libraries;
    struct st_wanted_file wanted; /* the caller sets only its build id */
    uint64_t archive_offset;
    const struct st_file_validator *validator;
    bool is_named_by_user; /* the path is that of --exe, and no other place is searched */
    bool is_renamed;       /* these two are as in st_library_candidate */
    bool needs_proof;
};

struct st_library_outcome {
    struct st_module *module;
    struct st_module *replaced;  /* the build before it, which an old process may still run */
    enum symtrail_reason reason; /* why there is none */
    struct st_error why;
};

/* The file under one name that has the build id, or else that the judge accepts. */
void st_libraries_find(struct st_library_request request, const char *path,
                       struct st_library_outcome *out);

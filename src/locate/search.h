/*
 * The search that finds every kind of file: the places that it may be in, and the checks that all
 * kinds share. Each locate/KIND_files.c tries places in its own order, and gives a function that
 * checks a candidate. Each try returns whether the search is over.
 */
#pragma once

#include "base/dict.h"
#include "base/path.h"
#include "locate/file_listing.h"
#include "locate/file_summary.h"
#include "locate/settings.h"

#define ST_SYSTEM_DEBUG_DIR "/usr/lib/debug"
#define ST_NO_ROOT ((struct st_slice){"", 0})

/* A path as the machine that ran the code saw it, and the folder of ours that is its "/". */
struct st_search_place {
    struct st_slice root; /* empty for our own; else the sysroot, or /proc/PID/root */
    struct st_path inner; /* absolute, unless the file is gone */
};

/* The part of `path` that is such a root. */
struct st_slice st_root_of(const struct st_settings *settings, const char *path);

/* Where a file that we have opened by `path` is, with symbolic links followed or not. */
void st_place_of(const struct st_settings *settings, const char *path, bool follow_links,
                 struct st_search_place *place);

/* Set the first group, and zero the rest. */
struct st_search {
    const struct st_settings *settings;
    enum st_file_kind kind;
    const struct st_build_id *id; /* of the file; NULL or empty if that is not known */
    struct st_slice root;         /* of the file that leads to this one */

    /* Optional: opens what is at a path, in place of st_open_decompressed. */
    struct st_file *(*open)(const struct st_search *search, const char *path, struct st_error *err);

    /* Says whether a file will do. For ST_REFUSED it fills `why`, naming the file. */
    enum st_verdict (*check)(struct st_search *search, const struct st_file *file,
                             struct st_error *why);
    void *context;
    bool is_unobserved; /* the settings' observer does not hear of it */

    struct st_file *best;
    enum st_verdict verdict; /* the best so far */
    struct st_error refusal; /* the first; ENOMEM in it ends the search */
    struct st_dict seen;
};

/* A path under a root, which may be empty. */
bool st_search_at(struct st_search *search, struct st_slice root, const char *format, ...)
    ST_PRINTF(3);

/* A path that a file records: under that file's root, under the sysroot, and as it stands. */
bool st_search_recorded(struct st_search *search, const char *path);

/* A relative path in each debug folder: the user's, and then /usr/lib/debug under each root. */
bool st_search_debug_dirs(struct st_search *search, const char *format, ...) ST_PRINTF(2);

/* .build-id/ab/cdef and a suffix, in each debug folder. */
bool st_search_build_id_trees(struct st_search *search, const char *suffix);

/* A listing's files that have the base name of `path`, best first. */
bool st_search_listing(struct st_search *search, struct st_file_listing *listing, const char *path);

/* The symbol paths' files that have the base name of `path`, or the search's build id. */
bool st_search_symbol_paths_named(struct st_search *search, const char *path);
bool st_search_symbol_paths_by_id(struct st_search *search);

/* An "executable" or a "debuginfo". */
bool st_search_debuginfod(struct st_search *search, const char *artifact);

/* Ends the search and gives the best file to the caller, or NULL. */
struct st_file *st_search_end(struct st_search *search);

ST_INLINE bool st_search_has_id(const struct st_search *search)
{
    return search->id && search->id->size > 0;
}

/* For a check: the file that it is about to accept takes the place of the best so far. */
ST_INLINE void st_search_supersede(struct st_search *search)
{
    search->verdict = ST_ABSENT;
}

/* For a check: whether the file has the search's build id, if there is one. If not, it's ESTALE. */
bool st_search_check_id(const struct st_search *search, const struct st_file *file,
                        const struct st_file_summary *summary, struct st_error *why);

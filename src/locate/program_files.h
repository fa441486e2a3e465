/*
 * Finding a program or a library that a log, a core or a normalized stream speaks of.
 *
 * With a build id, these are tried, and only a file that has the id is taken: the path under the
 * sysroot and as it stands, the symbol paths, the build-id trees, and debuginfod. A separate debug
 * file is taken if there is no program, and failing that, an index, GSYM or Breakpad file.
 *
 * Without one, nothing can be checked, so what the user has pointed at goes first: the sysroot,
 * the symbol paths by name, and then, unless there is a sysroot, the path as it stands.
 */
#pragma once

#include "formats/elf/elf.h"
#include "locate/settings.h"

/* The path or the build id must be there. */
struct st_wanted_file {
    const char *path; /* as recorded, or just a base name; or NULL */
    struct st_build_id id;

    /* Optional: the caller's own check of each candidate. It fills `why`, naming the file. */
    bool (*fits)(void *context, const struct st_file *file, struct st_error *why);
    void *context;

    bool is_local; /* no server is asked */
};

enum st_find_status {
    ST_FILE_FOUND,
    ST_FILE_NOT_FOUND,
    ST_FILE_MISMATCHED, /* there is a file of that name, but of another build */
    ST_FILE_AMBIGUOUS,  /* several different files have the name, and there is no build id */
    ST_FILE_FAILED,     /* a file is there but is unreadable or not ELF; or memory is out */
};

/*
 * The file is the caller's, and may be one of debug data or symbols alone. Unless it is found, it
 * is NULL, err says why, and nothing is warned of. Any thread may call this.
 */
enum st_find_status st_find_file(const struct st_settings *settings,
                                 const struct st_wanted_file *wanted, struct st_file **found,
                                 struct st_error *err);

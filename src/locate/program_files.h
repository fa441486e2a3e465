/*
 * Finding a program or a library that a log, a core or a normalized stream names.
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

/* When an index that is kept by build id (locate/index_files.h) stands in for the program. */
enum st_index_use {
    ST_INDEX_UNWANTED,
    ST_INDEX_AS_FALLBACK,
    ST_INDEX_PREFERRED, /* unless it lacks file offsets, or another build has the same id */
};

/* The path or the build id must be there. */
struct st_wanted_file {
    const char *path; /* as recorded, or just a base name; or NULL */
    struct st_build_id id;

    /* Optional: the caller's own check of each candidate. It fills `why`, naming the file. */
    bool (*fits)(void *context, const struct st_file *file, struct st_error *why);
    void *context;

    enum st_index_use index_use;

    /*
     * Whether the path may be ARCHIVE!MEMBER, or that of an archive with the library at a nonzero
     * offset. The archive comes last, since the libraries in an APK are stripped.
     */
    bool may_be_in_archive;
    uint64_t archive_offset;
};

/*
 * The file is the caller's, and may hold only debug data or symbols. Any thread may call this.
 *
 * It fails with ENOENT if there is no such file, ESTALE if there is only another build, and EEXIST
 * if different files have the name and there is no build id. Any other code is that of a file that
 * is there but cannot be used, or ENOMEM.
 */
struct st_file *st_locate_program(const struct st_settings *settings,
                                  const struct st_wanted_file *wanted, struct st_error *err);

/* Whether the user has pointed at this very path, by way of the symbol paths. */
bool st_is_in_symbol_paths(const struct st_settings *settings, const char *path);

/* Where this machine may keep a library of which only the name is known. NULL ends the list. */
extern const char *const st_system_library_dirs[];

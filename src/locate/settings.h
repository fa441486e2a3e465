/* How modules are found and read. The public options fill some of it; commands may set the rest. */
#pragma once

#include "base/error.h"
#include "demangle/demangle.h"

typedef ST_VEC(char *) st_paths;

/* Appends copies of a NULL-ended list of folders, which may be NULL. False when memory is out. */
bool st_paths_add(st_paths *to, const char *const *paths);

/* Frees the list and each path in it. */
void st_paths_free(st_paths *paths);

/* The kinds of file that are searched for. */
enum st_file_kind {
    ST_KIND_PROGRAM,
    ST_KIND_DEBUG_FILE,
    ST_KIND_SUPPLEMENT,
    ST_KIND_PACKAGE,
    ST_KIND_SPLIT_FILE,
    ST_FILE_KINDS,
};

enum st_verdict {
    ST_ABSENT,
    ST_REFUSED,
    ST_LAST_RESORT, /* these two will do, unless a better one turns up */
    ST_PASSABLE,
    ST_FOUND,
};

/* Hears of each place that a search tries, on any thread. `why` explains a refusal, or is NULL. */
struct st_search_observer {
    void (*tried)(void *context, enum st_file_kind kind, const char *place, enum st_verdict verdict,
                  const char *why);
    void *context;
};

/* What llvm-symbolizer does in its own way. The strings are not owned. */
struct st_llvm_settings {
    bool short_names;       /* a function's name in the source, even where it has a linkage name */
    bool keeps_plain_names; /* of functions that have no linkage name, where a symbol says more */
    bool skips_line_zero;   /* see ST_APPROXIMATE */
    const char *package;    /* a .dwp file to try first, or NULL */
    bool finds_gsym;        /* PATH.gsym for a program without DWARF, also in these folders */
    const char *const *gsym_dirs;
    size_t gsym_dir_count;
};

struct st_settings {
    unsigned jobs;
    bool map_files;
    struct st_llvm_settings llvm;
    struct st_demangling demangling;
    struct st_warner warner;
    struct st_search_observer observer; /* optional */

    /* Owned. See symtrail_options. */
    st_paths debug_dirs;
    st_paths symbol_paths;
    char *sysroot;
    struct st_file_listing *symbol_files; /* all under the symbol paths; NULL if there are none */
};

/* Copies the places to look for debug data. False when memory is out. */
bool st_settings_set_places(struct st_settings *settings, const char *const *debug_dirs,
                            const char *const *symbol_paths, const char *sysroot);
void st_settings_free(struct st_settings *settings);

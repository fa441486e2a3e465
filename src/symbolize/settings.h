/* How modules are found and read. The public options fill some of it; commands may set the rest. */
#pragma once

#include "base/error.h"
#include "symbolize/demangle.h"

typedef ST_VEC(char *) st_paths;

struct st_settings {
    unsigned jobs;
    bool map_files;
    bool short_names; /* a function's name in the source, even where it has a linkage name */
    struct st_demangling demangling;
    struct st_warner warner;

    /* Owned. See symtrail_options. */
    st_paths debug_dirs;
    st_paths symbol_paths;
    char *sysroot;
};

/* Copies the places to look for debug data. False when memory is out. */
bool st_settings_set_places(struct st_settings *settings, const char *const *debug_dirs,
                            const char *const *symbol_paths, const char *sysroot);
void st_settings_free(struct st_settings *settings);

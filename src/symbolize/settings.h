/* How modules are found and read. The public options fill some of it; commands may set the rest. */
#pragma once

#include "base/error.h"
#include "symbolize/demangle.h"

struct st_settings {
    unsigned jobs;
    bool map_files;
    bool short_names; /* a function's name in the source, even where it has a linkage name */
    struct st_demangling demangling;
    struct st_warner warner;
};

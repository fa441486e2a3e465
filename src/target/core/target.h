/* Private to target/core/: a core together with the files that its process had mapped. */
#pragma once

#include "base/path.h"
#include "target/core/core.h"
#include "target/target.h"

struct st_core_target {
    struct st_target base; /* its threads and mappings belong to the core */
    struct st_core *core;
    const struct st_settings *settings;
    const char *exe; /* the file that the user has named, or NULL */
    struct st_build_id exe_id;
    struct st_path program; /* as it was run; empty if the core does not tell */
    char name[64];
};

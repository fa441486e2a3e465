/* A core together with the files that its process had mapped: all that a walk or a lookup needs. */
#pragma once

#include "target/core/core.h"
#include "target/core/link_map.h"
#include "unwind/space.h"

/* Any thread may use an open one. */
struct st_core_process {
    struct st_core *core;
    struct st_address_space *space; /* its mappings name the files even where the core's do not */

    /* Its memory includes the code and constants that the core leaves to the files. */
    struct st_unwind_target target;
    struct st_path program; /* as it was run; empty if the core does not tell */

    /* The rest is private. */
    const struct st_settings *settings;
    const char *exe;
    struct st_build_id exe_id;
};

/* `exe` is the program's file, or NULL to search for it like any other; it must outlive this. */
struct st_core_process *st_core_process_open(struct symtrail *symbolizer, const char *path,
                                             const char *exe, struct st_error *err);
void st_core_process_close(struct st_core_process *process);

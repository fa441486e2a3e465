/*
 * A Linux process behind gdbserver, perhaps on another machine. A file of ours stands for one of
 * its files only if their first pages, which hold the headers and the build id, are equal.
 */
#pragma once

#include "target/debuggee.h"
#include "tools/async/mapped.h"

/* Set the first members, which must outlive it, and zero the rest. */
struct st_served_process {
    struct symtrail *symbolizer;
    const struct st_debuggee *debuggee;
    const char *program; /* our copy, whatever its path is there */
    uint16_t machine;    /* an EM_ number */

    /* The rest is private. */
    struct st_address_space *space;
    struct st_async_mapped mapped;
    st_mappings mappings; /* during a snapshot */
    uint64_t thread;
};

/* `maps` is the text of its /proc/PID/maps. The tree must not outlive `process`. */
bool st_served_snapshot(struct st_served_process *process, struct st_slice maps, bool wants_locals,
                        struct st_async_tree *tree, struct st_error *err);

/* Leaves it zeroed. */
void st_served_free(struct st_served_process *process);

/* A stub's target.xml (GDB's manual, appendix G). Private to target/gdb/. */
#pragma once

#include "base/arena.h"
#include "target/gdb/link.h"
#include "target/gdb/remote.h"

struct st_gdb_description {
    const char *architecture; /* or NULL */
    ST_VEC(struct st_gdb_register) registers;
};

/* Fills a zeroed description. Its names are in the arena. */
bool st_gdb_describe(struct st_gdb_link *link, size_t piece_size, struct st_arena *arena,
                     struct st_gdb_description *description);

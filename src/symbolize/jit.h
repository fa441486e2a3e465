/*
 * The names that a process's generated code has right now, by its perf map, in which a later line
 * wins over an earlier one. The file is followed as it grows or is replaced.
 */
#pragma once

#include <symtrail/symtrail.h>

#include "symbolize/perf_map.h"
#include "symbolize/published.h"

#define ST_JIT_LEVELS 5

/* Any thread may use one. All of it is private. */
struct st_jit {
    /* Each level holds older lines than the one before, and many more; so few are ever copied. */
    struct st_published levels[ST_JIT_LEVELS];
    atomic_uint filled; /* a bit for each level that has names; the others may be out of date */
    const struct st_procfs *process;
    _Atomic uint64_t seen; /* a hash of the file's status when it was last read */
    pthread_mutex_t lock;  /* guards the map, and changes of the levels */
    struct st_perf_map map;
};

/* False when memory is out; free it even then. */
bool st_jit_init(struct st_jit *jit, const struct st_procfs *process,
                 const struct st_warner *warner);
void st_jit_free(struct st_jit *jit);

/* Reads what is new in the file. If nothing is, it costs one stat. False when memory is out. */
bool st_jit_refresh(struct st_jit *jit);

/* Drops the names read so far, for a process that has run exec. */
void st_jit_forget(struct st_jit *jit);

/* Fills in the result if the address has a name. */
void st_jit_name(struct st_jit *jit, uint64_t runtime_addr, struct symtrail_result *result);

bool st_jit_find(struct st_jit *jit, const char *name, uint64_t *address, uint64_t *size);

/*
 * Reading /tmp/perf-PID.map, in which a JIT compiler names its code. Each line is START SIZE NAME.
 * The file may grow or be replaced between two reads. Not thread-safe.
 */
#pragma once

#include <symtrail/symtrail.h>

#include "base/map.h"
#include "io/file.h"
#include "procfs/procfs.h"
#include "table/named_ranges.h"

struct st_perf_map {
    const struct st_text *path; /* as the process knows it */

    /* How far the file is read. Put an earlier one back to read lines again. */
    struct st_perf_map_place {
        uint64_t inode;
        uint64_t consumed;
        uint64_t tail_hash; /* of the last bytes that were consumed */
    } place;

    /* The rest is private. */
    uid_t uid;
    time_t started;
    const struct st_warner *warner;
    bool has_warned;
    struct st_map texts;
    struct st_arena arena;
};

/* It needs only the process's public fields. False when memory is out; free it even then. */
bool st_perf_map_init(struct st_perf_map *map, const struct st_procfs *process,
                      const struct st_warner *warner);

/* The names last until then. */
void st_perf_map_free(struct st_perf_map *map);

/*
 * Opens the file that lstat gave this status for. If it cannot be the process's own, *file is NULL
 * after a warning. False when memory is out.
 */
bool st_perf_map_open(struct st_perf_map *map, const char *path, const struct stat *status,
                      struct st_file **file);

/* Whether the file ends just where, and as, the lines read so far do. */
bool st_perf_map_is_read(const struct st_perf_map *map, const struct st_file *file);

/*
 * Appends the whole lines that the file has gained. If it has not simply grown, those are all of
 * them, and *has_grown is false. False when memory is out.
 */
bool st_perf_map_read(struct st_perf_map *map, const struct st_file *file, st_named_ranges *lines,
                      bool *has_grown);

/* The result for an address that one of the lines covers. */
struct symtrail_result st_perf_map_result(const struct st_perf_map *map,
                                          const struct st_named_range *line, uint64_t runtime_addr);

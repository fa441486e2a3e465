/*
 * All the lines that a process has written to its perf map, and when.
 *
 * The file holds no times. So each line gets two bounds: from our last look at the file, and from
 * the time of the file's last write. All times are of st_event_clock_ns.
 */
#pragma once

#include "symbolize/perf_map.h"
#include "tools/profile/jit_lines.h"

struct st_jit_history {
    struct st_perf_map map;
    struct st_jit_lines lines;
    uint64_t checked_ns; /* all that was written before is in `lines` */

    /* The rest is private. */
    uint64_t born_ns;
    int watcher;
    int watch;            /* on the file, or -1 */
    int folder;           /* the process's /tmp, which we can read after its exit; or -1 */
    struct st_file *file; /* it stays open, since some runtimes delete it at exit */
};

/*
 * A file that was last written before `born_ns`, if that is not 0, is an earlier program's.
 * `watcher` is an inotify descriptor that is to hear of each write, or -1.
 */
void st_jit_history_init(struct st_jit_history *history, uint32_t pid, uint64_t born_ns,
                         int watcher, const struct st_warner *warner);

/* The history of a process in a recording: its map is read from our /tmp, once. */
void st_jit_history_init_past(struct st_jit_history *history, uint32_t pid,
                              const struct st_warner *warner);

void st_jit_history_free(struct st_jit_history *history);

/* Reads what is new in the file. */
void st_jit_history_refresh(struct st_jit_history *history);

/* Lets go of the file. The lines stay. */
void st_jit_history_close(struct st_jit_history *history);

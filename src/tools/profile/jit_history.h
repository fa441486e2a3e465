/*
 * All the lines that a process has written to its perf map, and when.
 *
 * The file holds no times. So each line gets two bounds: from our last look at the file, and from
 * the time of the file's last write. All times are of st_event_clock_ns.
 */
#pragma once

#include "symbolize/perf_map.h"

#define ST_NO_JIT_LINE UINT32_MAX

struct st_jit_line {
    struct st_named_range range;
    uint64_t earliest_ns; /* it was written between these; neither falls from line to line */
    uint64_t latest_ns;
    bool is_late; /* for the user: its code is known to have run before it was written */
};

struct st_jit_link {
    uint32_t line;
    uint32_t older; /* the index of a link of the same cell, plus one; or 0 */
};

struct st_jit_history {
    struct st_perf_map map;
    ST_VEC(struct st_jit_line) lines; /* in the order of writing */
    uint64_t checked_ns;              /* all that was written before is in `lines` */

    /* The rest is private. */
    uint64_t born_ns;
    int watcher;
    int watch;            /* on the file, or -1 */
    int folder;           /* the process's /tmp, which we can read after its exit; or -1 */
    struct st_file *file; /* it stays open, since some runtimes delete it at exit */
    struct st_map cells;  /* from a run of addresses to its newest link */
    ST_VEC(struct st_jit_link) links;
    uint32_t levels; /* a bit for each size of cell that is in use */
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

/* How many lines had surely been written by a time. */
uint32_t st_jit_history_count_at(const struct st_jit_history *history, uint64_t time_ns);

/* Sets `found` to the numbers of the lines from `first` on that cover an address, ascending. */
void st_jit_history_find(const struct st_jit_history *history, uint64_t runtime_addr,
                         uint32_t first, st_u32s *found);

/* A running process as /proc shows it: its mappings, and the files behind them. */
#pragma once

#include <sys/types.h>

#include "procfs/maps.h"

#define ST_PROCFS_PATH_SIZE 48

struct st_procfs {
    pid_t pid;
    pid_t inner_pid; /* what the process calls itself, in its own pid namespace */
    uid_t uid;
    time_t started; /* within a second or so */

    /* The rest is private. */
    int folder;         /* it stays with this process even when its pid is used again */
    int maps;           /* it stays with one program: exec ends it */
    _Atomic pid_t task; /* a living thread; the first may end before the others */
    atomic_bool can_query;
};

/* Fails with ESRCH if there is no such process. Close it even then. */
bool st_procfs_open(struct st_procfs *process, pid_t pid, struct st_error *err);
void st_procfs_close(struct st_procfs *process);

/*
 * Replaces `text` with that of the maps file, and tells whether the process has run exec since the
 * last call. One thread at a time. It fails with ESRCH once the process has exited.
 */
bool st_procfs_read_maps(struct st_procfs *process, st_bytes *text, bool *ran_exec,
                         struct st_error *err);

/* Any thread may call those below. */

/* Whether the program whose maps were read last is gone, by an exec or an exit. */
bool st_procfs_is_outdated(const struct st_procfs *process);

/*
 * The first mapping that ends above the address, without its path, by one system call. With none,
 * its start is UINT64_MAX. False if only reading the maps can tell, as before Linux 6.11.
 */
bool st_procfs_query(struct st_procfs *process, uint64_t runtime_addr, struct st_mapping *out);

/* The build id of a mapping's file, if the kernel tells it. */
bool st_procfs_build_id(struct st_procfs *process, const struct st_mapping *mapping,
                        struct st_build_id *id);

/*
 * Opens the very file that is mapped, or a copy of the vDSO. The mapping's path is a C string.
 * A file of another mount namespace is called /proc/PID/root/PATH. It fails with ESTALE if another
 * file has taken the path.
 */
struct st_file *st_procfs_open_mapped(struct st_procfs *process, const struct st_mapping *mapping,
                                      bool map, struct st_error *err);

/* What the process calls one of its threads, in its own pid namespace. */
uint64_t st_procfs_inner_tid(const struct st_procfs *process, uint64_t tid);

/* The path of an entry in the folder of one of the process's living threads. Returns `path`. */
const char *st_procfs_path(const struct st_procfs *process, const char *name,
                           char path[ST_PROCFS_PATH_SIZE]);

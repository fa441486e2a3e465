/* Snapshots of a process on this machine, or of a core. One thread at a time may use one. */
#pragma once

#include <sys/types.h>

#include "target/debuggee.h"
#include "tools/async/snapshot.h"

struct st_async_local_target;

/* These read the catalogs of all mapped Rust files. They fail as st_rust_index_open does. */
struct st_async_local_target *st_async_open_process(struct symtrail *symbolizer, pid_t pid,
                                                    struct st_error *err);
struct st_async_local_target *st_async_open_core(struct symtrail *symbolizer, const char *path,
                                                 const char *exe, struct st_error *err);
void st_async_local_close(struct st_async_local_target *local);

struct st_async_request {
    const struct st_async_root *roots;
    size_t root_count;
    bool wants_locals;
    bool pauses_once; /* a thread waits for the pause, and an earlier one would let it go */

    /* Optional: runs while a process stands still, before it is read. It may change the above. */
    void (*on_pause)(struct st_async_request *request);
    void *context;

    /* Optional: a debugger holds the process, so its threads and memory come from here. */
    const struct st_debuggee *debuggee;
};

/*
 * Fills the tree and its `target`; `local` must outlive it. A process stands still under ptrace
 * meanwhile, and one that a signal has stopped stays so. The code in err is ESRCH if it has ended.
 */
bool st_async_local_snapshot(struct st_async_local_target *local, struct st_async_request *request,
                             struct st_async_tree *tree, struct st_error *err);

/* The same for any process that request->debuggee holds. The target lacks memory and threads. */
bool st_async_snapshot_held(const struct st_async_target *target, struct st_async_request *request,
                            struct st_async_tree *tree, struct st_error *err);

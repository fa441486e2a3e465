/* Snapshots of a target that is a Linux process, live or in a core. Not thread-safe. */
#pragma once

#include "target/target.h"
#include "tools/async/snapshot.h"

/* A target, with what has been read of its Rust modules. */
struct st_async_process;

/* It owns the target. NULL gives NULL, so that a failure to open one passes through. */
struct st_async_process *st_async_process_new(struct st_target *target);

/* Takes the debug data of a mapped file from this copy of its build, which must outlive it. */
void st_async_process_use(struct st_async_process *process, struct st_module *module);
void st_async_process_free(struct st_async_process *process);

struct st_async_request {
    const struct st_future_id *roots;
    size_t root_count;
    bool wants_locals;
    bool wants_frames_only; /* see st_snapshot_input */
    bool stops_once;        /* a thread waits for the stop, and an earlier one would let it go */

    /* Optional: runs at each stop of a process that it is read at. It may change the above. */
    void (*on_stop)(struct st_async_request *request);
    void *context;

    uint64_t resumed_ns; /* set to when the last of those stops ended, by st_event_clock_ns */
};

/*
 * Fills an empty tree and its `target`; `process` must outlive it. It fails as st_target_refresh
 * does, and as st_rust_index_open does if no mapped file has the debug data of Rust.
 */
bool st_async_process_snapshot(struct st_async_process *process, struct st_async_request *request,
                               struct st_async_tree *tree, struct st_error *err);

/*
 * For sampling a running process on this machine, which neither stops. The first searches its
 * memory for tasks, and fails as a snapshot does. The second reads those tasks, the ones that they
 * lead to and the request's roots, with their frames only. What changes meanwhile may be torn or
 * missing.
 */
bool st_async_process_scan(struct st_async_process *process, struct st_error *err);
void st_async_process_glance(struct st_async_process *process,
                             const struct st_async_request *request, struct st_async_tree *tree);

/* The logical call tree of one address space that stands still, wherever that is. */
#pragma once

#include "rust/values.h"
#include "tools/async/tree.h"
#include "unwind/unwind.h"

struct st_async_thread {
    const char *place; /* for node.place, so it must outlive the tree: "hart 0" */
    struct st_registers registers;
    uint64_t signature_mask; /* see st_thread */
};

/* A child may have its parent's address, so a future is known by its type too. */
struct st_future_id {
    const char *type; /* as in node.type: "app::serve::{async_fn_env#0}<u8>"; NULL for none */
    uint64_t runtime_addr;
};

/* Only `rust` is needed; zero the rest. */
struct st_snapshot_input {
    struct st_rust_target rust;

    /*
     * Its memory is not used. With no `arch`, a stack is its innermost frame. With no `find_code`,
     * the modules serve.
     */
    struct st_unwind_target unwind;

    const struct st_async_thread *threads;
    size_t thread_count;
    const struct st_future_id *roots; /* known to be alive; one that another awaits hangs there */
    size_t root_count;

    /*
     * Writable memory, to search for tasks that no variable leads to; the threads' stacks are left
     * out. With none, only the modules' statics are searched, which suits a slow link.
     */
    const struct st_address_range *ranges;
    size_t range_count;

    /* Optional: what st_async_search has found in the ranges, which are then not read again. */
    const st_u64s *scan_hits;
    unsigned scan_jobs; /* above 1 only if any thread may read the memory */

    uint64_t now_ns; /* the target's CLOCK_MONOTONIC when it stopped, or 0 if that is unknown */

    bool is_process; /* and no kernel, bare machine or guest behind a stub */
    bool wants_locals;
    bool wants_frames_only; /* no waits and no findings */
};

/*
 * Appends the addresses in the target's ranges that hold a vtable or a task's poll function. The
 * target may run meanwhile, since a snapshot checks each again.
 */
void st_async_search(const struct st_snapshot_input *input, st_u64s *scan_hits);

/*
 * Appends the target's roots to the tree, and its findings. The indexes must outlive the tree.
 * Memory that is unreadable or makes no sense gives marked nodes.
 */
void st_async_snapshot(const struct st_snapshot_input *input, struct st_async_tree *tree);

/*
 * A snapshot of the logical call tree, as the engine leaves it and the views take it.
 *
 * Nodes are in one array, each before its children, so a subtree is a run and nothing recurses.
 * A string is NULL if unknown. It must outlive the tree, or be in its arena. Not thread-safe.
 */
#pragma once

#include "base/buffer.h"
#include "base/must.h"
#include "base/text.h"
#include "rust/runtimes/wait.h"

#define ST_POLLS_UNKNOWN UINT64_MAX

enum st_async_kind {
    ST_NODE_ASYNC, /* a future: an async function or block, or one with a poll of its own */
    ST_NODE_SYNC,  /* a frame of a plain function */
};

/* How a node hangs under its parent. */
enum st_async_edge {
    ST_EDGE_NONE, /* a root */
    ST_EDGE_AWAIT,
    ST_EDGE_CALL,
};

enum st_async_state {
    ST_STATE_PENDING, /* a future with a poll of its own, which has no state that we can read */
    ST_STATE_UNRESUMED,
    ST_STATE_SUSPENDED,
    ST_STATE_RUNNING, /* it is on a thread's stack, as every sync node is */
    ST_STATE_RETURNED,
    ST_STATE_PANICKED,
    ST_STATE_DROPPED, /* tracing saw it dropped before it returned */
    ST_STATE_CORRUPT, /* its memory is unreadable or makes no sense; `note` says how */
    ST_STATE_ENDED,   /* it has returned or was dropped; tracing does not probe that of a hot one */
};

/* What its runtime says of a task. */
enum st_async_task_state {
    ST_TASK_STATE_NONE, /* it is no task */
    ST_TASK_STATE_IDLE,
    ST_TASK_STATE_WOKEN, /* and not yet polled */
    ST_TASK_STATE_RUNNING,
    ST_TASK_STATE_CANCELLED, /* and not yet dropped */
    ST_TASK_STATE_JOB,       /* a closure that runs on a thread of the blocking pool */
    ST_TASK_STATE_COUNT
};

struct st_async_local {
    const char *name;
    const char *type;
    const char *value; /* as people read it */
};

struct st_async_node {
    const char *name; /* "app::serve", "tokio::time::sleep::Sleep" */
    const char *type; /* in full, with its generic arguments */
    const char *file; /* of its .await, or of the call that it is in */
    uint32_t line;
    uint32_t depth; /* 0 for a root; at most one more than that of the node before it */

    uint8_t kind;    /* an enum st_async_kind */
    uint8_t edge;    /* an enum st_async_edge */
    uint8_t state;   /* an enum st_async_state */
    bool is_library; /* it is not the user's code; views dim it */

    uint8_t task_state; /* an enum st_async_task_state */

    uint16_t local_count;
    const struct st_async_local *locals;

    uint64_t runtime_addr; /* of a future's state, or 0 */
    const char *place;     /* where that begins: "thread 12 (worker)", "hart 0", "user: reader" */
    const char *note;      /* one more fact for people, such as a lock that it holds */
    struct st_wait *wait;  /* what it waits for itself, or NULL */
    uint64_t task_id;      /* as its runtime counts, or 0 */

    /* Of the machine frame of one that is on a thread's stack; else 0. */
    uint64_t frame_pc;
    uint64_t frame_sp;

    /* Tracing fills these. */
    uint64_t cid;       /* 0 if it has none */
    uint64_t polls;     /* or ST_POLLS_UNKNOWN; for a sync node, its calls */
    uint64_t instances; /* if above 1, it sums up that many finished ones, and has no CID */
    uint64_t poll_ns;   /* in all its polls; 0 if not measured */
    uint64_t longest_poll_ns;
    uint64_t blocking_polls; /* those that held the executor for too long */
};

struct st_async_tree {
    const char *target;  /* "process 12 (app)" */
    const char *reason;  /* why it was taken: "exit", "interrupt", "interval", a function's name */
    uint64_t elapsed_ns; /* since tracing began, or 0 */
    ST_VEC(struct st_async_node) nodes;
    ST_VEC(const char *) findings; /* sentences on the whole, such as a deadlock's explanation */
    const struct st_async_summary *summary; /* of a trace that has times; see summary.h */
    struct st_arena arena;
};

void st_async_tree_init(struct st_async_tree *tree);
void st_async_tree_free(struct st_async_tree *tree);

/* These two make a string in the tree's arena. The second empties the buffer. */
#define st_async_tree_format(tree, ...) st_arena_format(&(tree)->arena, __VA_ARGS__)
const char *st_async_tree_take(struct st_async_tree *tree, struct st_buffer *content);

#define st_async_tree_add_finding(tree, ...)                                                       \
    st_vec_add(&(tree)->findings, st_async_tree_format(tree, __VA_ARGS__))

/* "1.5 ms" */
void st_async_put_duration(struct st_buffer *out, uint64_t ns);

/* The index after the last of the node's descendants. */
size_t st_async_subtree_end(const struct st_async_tree *tree, size_t node);

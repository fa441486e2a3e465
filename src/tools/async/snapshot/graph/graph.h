/*
 * The wait-for graph: futures and threads wait for resources, which others hold.
 *
 * A resource is a lock, a semaphore, one direction of a channel, or a task. It says that it is
 * taken, but not by whom. A claim (a guard, a permit, a channel's end) says whose it is, but it
 * stays in memory after it was dropped or moved. So a claim shows only a possible holder. The
 * holders are known when their claims add up to what the resource says, and none can be elsewhere.
 *
 * resources.c keeps that account. holders.c finds the claims, and doubts.c the places where one may
 * be unseen. solver.c tells which waits never end. notes.c and cycles.c put the result in words.
 */
#pragma once

#include "tools/async/snapshot/state.h"

struct st_waiter {
    uint32_t node;
    uint32_t resource;
    uint32_t next;   /* for the same resource; lists end in ST_NONE */
    uint64_t wanted; /* permits */
    uint64_t granted;
    struct st_wait *wait;
    bool is_exact; /* nothing else can wake its future */
};

enum st_holder_kind {
    ST_HOLDER_CLAIM,
    ST_HOLDER_GRANT,   /* a waiter that has been given all its permits; it is never stale */
    ST_HOLDER_IN_LINE, /* one that has been given some */
    ST_HOLDER_TASK,    /* the task that is waited for */
    ST_HOLDER_OWNER,   /* the future that has a semaphore in itself, and so can add permits */
    ST_HOLDER_UNSEEN,  /* a place where a claim may be */
};

/* A possible holder. One with neither a node nor a thread is in data that anyone may reach. */
struct st_holder {
    uint32_t node;
    uint32_t thread;
    uint32_t frame;
    struct st_slice name; /* of the variable */
    uint8_t kind;
    uint64_t amount;
    uint32_t resource;
    uint32_t next;
    bool is_stuck; /* it is never released */
};

struct st_resource {
    struct st_wait *wait;       /* that of its first waiter */
    struct st_rust_value value; /* it may have no type */
    struct st_rust_type *claim; /* one that was seen, or NULL */
    uint64_t total;             /* see st_demand */
    uint32_t first_waiter;
    uint32_t first_holder;
    bool is_taken;
    bool is_blocking; /* threads wait for it, and not futures */
    bool is_open;     /* more than its holders can end a wait, as by adding permits */
    bool is_doubted;  /* st_add_doubts has looked at it */
    bool has_unseen_anywhere;
    bool has_known_holders;
    bool is_explained;

    /* st_find_stuck sets these. */
    bool blocks_readers;
    bool blocks_writers; /* who are all waiters, unless it is a RwLock */
};

struct st_wait_graph {
    struct st_snapshot *snapshot;
    ST_VEC(struct st_resource) resources;
    ST_VEC(struct st_waiter) waiters;
    ST_VEC(struct st_holder) holders;
    struct st_map by_key; /* the index in `resources`, plus one */
    uint8_t reach;        /* of the claims that matter */
    st_rust_types hidden; /* of values that may have claims and cannot be opened */
    uint32_t *stuck_at;   /* by node: the resource that it waits for without end, or ST_NONE */
};

ST_INLINE struct st_holder st_holder_at(uint32_t node, enum st_holder_kind kind, uint32_t resource)
{
    return (struct st_holder){node, ST_NONE, ST_NONE, .kind = (uint8_t)kind, .resource = resource};
}

#define ST_EACH_HOLDER(holder, graph, resource)                                                    \
    for (struct st_holder *holder = st_holder_or_null(graph, (resource)->first_holder); holder;    \
         holder = st_holder_or_null(graph, holder->next))

ST_INLINE struct st_holder *st_holder_or_null(const struct st_wait_graph *graph, uint32_t index)
{
    return index == ST_NONE ? NULL : &graph->holders.items[index];
}

/* Whether the next in its list is one more claim of the same future, as in a Vec. */
ST_INLINE bool st_is_repeated(const struct st_wait_graph *graph, const struct st_holder *holder)
{
    const struct st_holder *next = st_holder_or_null(graph, holder->next);
    return next && holder->node != ST_NONE && next->node == holder->node &&
           next->kind == holder->kind && next->thread == holder->thread;
}

/* resources.c */
void st_add_resources(struct st_wait_graph *self);
void st_add_holder(struct st_wait_graph *self, struct st_holder holder);
void st_add_claim(struct st_wait_graph *self, struct st_rust_type *type, struct st_wait_claim claim,
                  struct st_holder holder);

/* For the guard of any crate. False if it is none, or its lock cannot be told. */
bool st_add_guard(struct st_wait_graph *self, struct st_rust_value guard, struct st_holder holder);

/* Drops the holders that the resource's state refutes, and adds an unseen one if any is missing. */
void st_check_holders(struct st_wait_graph *self, uint32_t index);

/* holders.c */
void st_find_holders(struct st_wait_graph *graph);

/* The node that answers for what a thread's own frames hold, or ST_NONE. */
uint32_t st_node_for_thread(const struct st_snapshot *snapshot, uint32_t thread);

/* doubts.c: adds the unseen holders of these resources. */
void st_add_doubts(struct st_wait_graph *graph, const st_u32s *resources);

/* solver.c. Each kind takes in those before it. */
enum st_stuck_kind {
    ST_FOR_GOOD,        /* nothing that awaits them can drop them either */
    ST_UNLESS_REFILLED, /* an open resource may yet get more */
    ST_UNTIL_DROPPED, /* a server or the like may drop them, but no timeout or select of the user */
};

void st_find_stuck(struct st_wait_graph *graph, enum st_stuck_kind stuck_kind);

/* notes.c */
void st_describe_holders(struct st_wait_graph *self, const struct st_resource *resource);
void st_put_resource(struct st_buffer *out, const struct st_resource *resource);
void st_put_holder_variable(struct st_buffer *out, const struct st_holder *holder);
const char *st_holder_name(struct st_snapshot *snapshot, const struct st_holder *holder);

/* cycles.c */
void st_explain_cycles(struct st_wait_graph *self, enum st_stuck_kind stuck_kind);
void st_explain_held_across_await(struct st_wait_graph *self);

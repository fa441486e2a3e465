/*
 * Who waits for a lock, who holds it, and which waits never end.
 *
 * A lock says that it is taken, but not by whom. A guard says whose it is, but it stays in memory
 * after it was dropped or moved. So a guard shows only a possible holder. The holders are known
 * when their permits add up to what the lock says, and no guard can be anywhere else.
 *
 * lock_state.c reads the locks of tokio, futures-util and async-lock. guards.c finds the possible
 * holders, deadlock.c the waits that never end, and explain.c writes the notes and findings.
 */
#pragma once

#include "tools/async/snapshot/state.h"

struct st_lock_wait {
    uint32_t node;
    uint32_t lock;
    uint32_t next;   /* for the same lock; lists end in ST_NONE */
    uint64_t wanted; /* permits */
    uint64_t granted;
};

enum st_holder_kind {
    ST_HOLDER_GUARD,
    ST_HOLDER_GRANT,  /* permits that a waiter has been given; it is never stale */
    ST_HOLDER_UNSEEN, /* a place where a guard may be */
};

/* A possible holder. One with neither a node nor a thread is in data that anyone may reach. */
struct st_lock_holder {
    uint32_t node;
    uint32_t thread;
    uint32_t frame;
    struct st_slice name; /* of the variable */
    uint8_t kind;
    uint64_t permits;
    uint32_t lock;
    uint32_t next;
    bool is_stuck; /* it is never released */
};

struct st_lock {
    struct st_rust_value value; /* as a guard has it, or else a waiter */
    struct st_rust_type *guard; /* one that was seen, or NULL */
    uint32_t first_wait;
    uint32_t first_holder;
    uint64_t permits;     /* the most that anyone has or wants, which is all for a writer */
    bool has_known_state; /* its crate is one that we can read */
    bool is_taken;        /* no permit is free */
    bool has_known_holders;

    bool is_deadlocked;

    /* st_find_stuck sets these. */
    bool blocks_readers;
    bool blocks_writers;
};

struct st_locks {
    struct st_snapshot *snapshot;
    ST_VEC(struct st_lock) locks;
    ST_VEC(struct st_lock_wait) waits;
    ST_VEC(struct st_lock_holder) holders;
    struct st_map by_addr; /* the index in `locks`, plus one */
    uint32_t *stuck_at;    /* by node: the lock that it waits for without end, or ST_NONE */
};

/* lock_state.c */
void st_find_waits(struct st_locks *self);
void st_add_holder(struct st_locks *self, struct st_lock_holder holder);

/* False if it is no guard of a lock, or the lock cannot be told. */
bool st_add_guard_holder(struct st_locks *self, struct st_rust_value guard,
                         struct st_lock_holder holder);
bool st_may_guard(struct st_rust_type *guard, const struct st_lock *lock);

/* Drops the holders that the lock's state refutes, and adds an unseen one if some are missing. */
void st_check_holders(struct st_locks *self, uint32_t index);

/* guards.c */
void st_find_holders(struct st_locks *locks);

/* deadlock.c */
enum st_stuck_kind {
    ST_FOR_GOOD,      /* nothing that awaits them can drop them either */
    ST_UNTIL_DROPPED, /* a server or the like may, but no timeout and no select of the user's */
};

void st_find_stuck(struct st_locks *locks, enum st_stuck_kind stuck_kind);

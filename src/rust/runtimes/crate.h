/*
 * What is known of the crates that futures wait in: tokio, futures, embassy, std and a few more.
 *
 * Each has a file with a struct st_crate, and a row in the table of crate.c. They find their facts
 * by the names of types and members (rust/member_paths.h), so a version that has other names gives
 * less.
 */
#pragma once

#include "rust/member_paths.h"
#include "rust/runtimes/wait.h"

#define ST_MOST_ABOVE 6

/*
 * A resource is one thing that can be waited for: a lock, or one direction of a channel. Its key
 * joins those who wait for it with those who hold it.
 */
enum st_resource_side {
    ST_SIDE_RECEIVE, /* an async lock too */
    ST_SIDE_SEND,
    ST_SIDE_BLOCKING, /* an async lock may have a blocking one at its own address */
};

ST_INLINE uint64_t st_resource_key(uint64_t addr, enum st_resource_side side)
{
    return addr << 2 | side;
}

/* That of a lock or a semaphore, which is the same for all the locks that it is built on. */
uint64_t st_lock_key(struct st_rust_value lock);

/* What the wait-for graph needs to know of a wait. */
struct st_demand {
    uint64_t key;               /* of its resource; 0 if it has none that anyone could hold */
    struct st_rust_value value; /* the resource; it may have no type */
    uint64_t wanted;            /* permits */
    uint64_t granted;
    uint64_t total; /* of what its holders and the grants have together, or ST_UNKNOWN_COUNT */
    bool is_taken;  /* no permit is free */
};

struct st_wait_query {
    struct st_member_paths *paths;
    uint64_t now_ns; /* CLOCK_MONOTONIC as the target sees it, or 0 */

    struct st_rust_value value;                /* the future, or the source that is in it */
    struct st_rust_value above[ST_MOST_ABOVE]; /* the futures that await it, nearest first */
    uint64_t task;                             /* the header of its task, or 0 */
    bool is_exact;                             /* the future can wait for nothing else */

    /* A reader fills these, which are zero at first. */
    struct st_wait wait;
    struct st_demand demand;
    const char *flavor;         /* with this, the name is FLAVOR<T>, */
    struct st_rust_type *named; /* where T is this type's first argument; or else it is its own */
    st_u64s members;            /* the headers of the tasks that would end the wait */

    /* A timer's reader may keep here what it has learnt of its runtime's clock. */
    struct st_clock_reading {
        uint64_t runtime;
        uint64_t now_ns;
        uint8_t clock;
    } last_clock;
};

/* A value whose owner can end a wait: a guard, a permit, or the end of a channel. */
struct st_wait_claim {
    uint64_t key; /* 0 if it holds nothing */
    uint64_t amount;
    uint64_t total;             /* as in a demand, if only a claim can tell; or 0 */
    struct st_rust_value queue; /* the shared part of a channel, which has its messages */
    bool owns_queue;
};

/* False if the value tells nothing. State that makes no sense also sets the paths' fault. */
typedef bool st_wait_reader(struct st_wait_query *query);

/* A future that waits for one thing only. */
struct st_known_leaf {
    const char *name;     /* the start of its full name, or for a PollFn of its closure's */
    st_wait_reader *read; /* with NULL, it waits for the source that is in it */
};

/* A type that is not looked into. Each function may be NULL. */
struct st_known_type { /* NOLINT(*.Padding): in the order of a row */
    const char *space;
    const char *name;
    uint8_t reach; /* ST_REACHES_SOURCE with read_wait; _GUARD or _END with read_claim */
    st_wait_reader *read_wait;
    struct st_wait_claim (*read_claim)(struct st_member_paths *paths, struct st_rust_value value);
    bool (*list_items)(struct st_member_paths *paths, struct st_rust_value value,
                       st_rust_values *out);
    bool has_sources; /* it is searched for those after all */

    /* Whether the program can use up such a claim without giving it back. It is slow. */
    bool (*may_be_forgotten)(struct st_rust_index *index);
};

/* What a function on a thread's stack says of that thread. */
enum st_activity {
    ST_BLOCKS = 1 << 0,         /* it sleeps, or waits for another thread or a process */
    ST_WAITS_FOR_LOCK = 1 << 1, /* its row can read the lock */
    ST_GIVES_UP = 1 << 2,       /* on that lock, after a while */
    ST_IS_WORKER = 1 << 3,      /* one of several that poll a runtime's tasks */
    ST_IS_PARKED = 1 << 4,      /* as a worker with nothing to do */
    ST_HANDS_OFF = 1 << 5,      /* it has given its tasks to another worker */
    ST_RUNS_RUNTIME = 1 << 6,   /* it is the only thread of a runtime */
    ST_RUNS_LOCAL_SET = 1 << 7,
    ST_TURNS_DRIVER = 1 << 8, /* it waits for timers and I/O */
    ST_RUNS_JOB = 1 << 9,
    ST_SHUTS_DOWN = 1 << 10,
};

struct st_known_call {
    const char *space; /* the start of its namespace */
    const char *name;  /* NULL for any */
    enum st_activity activity;

    /* From the address of the futex that the thread sleeps on. */
    bool (*read_lock)(struct st_wait_query *query, uint64_t futex);
};

/* Each list may be NULL, and ends with a zeroed row. Of leaves, the first that fits counts. */
struct st_crate {
    const struct st_known_leaf *leaves;
    const struct st_known_type *types;
    const struct st_known_call *calls;
};

extern const struct st_crate st_tokio_crate, st_futures_crate, st_embassy_crate, st_smol_crate,
    st_std_crate, st_h2_crate, st_deadpool_crate;

/* These give NULL for what no crate knows. They are slow, so keep the result. */
const struct st_known_leaf *st_known_leaf_of(struct st_rust_type *type);
const struct st_known_type *st_known_type_of(const struct st_rust_type *type);
const struct st_known_call *st_known_call_of(struct st_rust_index *index,
                                             const struct st_die *function);

/* For readers: marks the state as one that no sound program has, and returns false. */
bool st_is_torn(struct st_wait_query *query);

/* For readers: whether the Option<Waker> at the end of a path would wake the query's task. */
bool st_would_wake(struct st_wait_query *query, struct st_rust_value value, const char *path);

/* For readers: a mutex that is held by one or by none. */
bool st_read_plain_mutex(struct st_wait_query *query, struct st_rust_value mutex, bool is_locked);

/* The tuple of a tokio::select!'s futures, and a bit for each that is off. False for any other. */
bool st_select_branches(struct st_member_paths *paths, struct st_rust_value future,
                        struct st_rust_value *branches, uint64_t *disabled);

/* The header of the task that only this worker can poll next, or 0. `value` may be anything. */
uint64_t st_next_task_of_worker(struct st_member_paths *paths, struct st_rust_value value);

/* The pool of threads that a frame with this variable shuts down, or runs in; or 0. */
uint64_t st_pool_shut_down(struct st_member_paths *paths, struct st_rust_value value);
uint64_t st_pool_run_in(struct st_member_paths *paths, struct st_rust_value value);

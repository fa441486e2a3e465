/* Private to instances.h: the instances as a tree, in which each hangs under its last poller. */
#pragma once

#include "base/intern.h"
#include "tools/async/tracing/observer.h"

struct st_poll_counts {
    uint64_t polls; /* or ST_POLLS_UNKNOWN */
    uint64_t poll_ns;
    uint64_t longest_ns;
    uint64_t blocking;
};

struct st_instance {
    const struct st_functions *program;
    const struct st_function *function; /* whose probes see it */
    const struct st_function *future;   /* what it is: the same, unless their code is merged */
    uint64_t space;
    const char *place; /* of that, once it has finished */
    uint64_t runtime_addr;
    uint64_t cid;   /* for a sum, that of its first member, which orders it */
    uint64_t count; /* above 1 for a sum */
    struct st_poll_counts tally;
    uint32_t await;    /* the one that it was last seen at, counted from 1; or 0 */
    uint32_t stack;    /* while it runs, the index of its thread's stack plus one */
    uint64_t shown_in; /* the number of the last snapshot that had it from memory */
    uint8_t state;     /* an enum st_async_state */
    bool is_sum;
    bool is_polled;     /* as the observers know */
    bool has_suspended; /* so it cannot be unresumed again */
    bool is_contested;  /* its parent has other futures with this code at its address */
    bool has_contested; /* such a child was polled, and the end of this one's poll may tell more */
    bool is_end_unseen; /* it may as well have returned as been dropped */
    struct st_coverage coverage;
    uint64_t started_ns; /* these three are as in struct st_future_report */
    uint64_t entered_ns;
    uint64_t suspended_ns;

    struct st_instance *parent;
    struct st_instance *next; /* among the parent's live children, or its finished ones */
    struct st_instance *previous;
    struct st_instance *live;
    struct st_instance *finished;
    struct st_instance *alike; /* the next live one with the same key */
};

struct st_activation {
    struct st_instance *instance;
    uint64_t sp;
    uint64_t entered_ns;
    uint64_t result_addr;
    int state; /* an async function's `__state` on entering */
    bool is_inlined;
    bool has_blocked_below;
};

typedef ST_VEC(struct st_activation) st_activations;
typedef ST_VEC(struct st_instance *) st_instance_list;

/* The polls that blocked in a function itself, and not in a traced one below it. */
struct st_blocker {
    const struct st_function *function;
    uint64_t count;
    uint64_t longest_ns;
};

/* The poll of a runtime's task that a thread is in. It is zero outside of any. */
struct st_task_poll {
    uint64_t began_ns;
    struct st_wake wake;
};

struct st_observer {
    st_future_observer *hear;
    void *context;
};

struct st_instances {
    uint64_t blocking_ns;
    uint64_t last_cid;
    uint64_t snapshot;
    bool has_seen_start;
    bool has_gap;

    struct st_instance top; /* the parent of the roots */
    struct st_map by_address;
    struct st_map places; /* by space */
    struct st_map ended;  /* the spaces that the snapshot being taken presumes to have ended */
    struct st_map shown;  /* by CID, in the snapshot that is being taken */
    size_t finished_count;
    struct st_instance *spare;

    struct st_interner threads;
    ST_VEC(st_activations) stacks;          /* per thread */
    ST_VEC(struct st_task_poll) task_polls; /* likewise */
    st_open_polls open_polls;               /* likewise */
    struct st_map wakes;                    /* by task */
    struct st_map unstarted; /* by thread and function: a held future that this poll may start */
    ST_VEC(struct st_blocker) blockers;
    ST_VEC(struct st_observer) observers;
    struct st_moment now; /* of the latest event */
    struct st_arena arena;
};

struct st_instance *st_instance_table_find(const struct st_instances *instances, uint64_t space,
                                           const struct st_function *function,
                                           uint64_t runtime_addr);

/* The same by what it may be, and not by whose probes see it. */
struct st_instance *st_instance_table_find_future(const struct st_instances *instances,
                                                  uint64_t space, const struct st_function *future,
                                                  uint64_t runtime_addr);

/* Says what it is. The drop glue that is probed is only that of its code's own future. */
void st_instance_table_name(struct st_instance *instance, const struct st_function *future);

/* A new live one under `parent`, with no polls. */
struct st_instance *st_instance_table_add(struct st_instances *instances,
                                          const struct st_plan *plan,
                                          const struct st_function *function,
                                          struct st_instance *parent, uint64_t space,
                                          uint64_t runtime_addr);

void st_instance_table_move(struct st_instance *instance, struct st_instance *parent);

/* Whether a chain of .awaits leads from its parent to its type and address. */
bool st_instance_table_is_awaited(const struct st_instance *instance);

/* Takes the thread's activations off, until `depth` are left, as a panic does. */
void st_instance_table_unwind(struct st_instances *instances, st_activations *stack, size_t depth);

/* If the instance is being polled, unwinds its thread until it no longer is. */
void st_instance_table_interrupt(struct st_instances *instances, struct st_instance *instance);

/* Ends the instance, and those that lie in it. The pointer is invalid afterwards. */
void st_instance_table_finish(struct st_instances *instances, struct st_instance *instance,
                              enum st_async_state state);

/* The live one after this, parents first; or NULL. It begins at instances->top. */
struct st_instance *st_instance_table_next(const struct st_instance *instance);

/* observer.c. Awaits are counted from 1. `stack` is that of a poll's thread, after the step. */
struct st_declaration st_place_of_await(const struct st_function *function, uint32_t await);
void st_tell_observers(const struct st_instances *instances, const struct st_instance *instance,
                       enum st_future_step step, const st_activations *stack);

/* instances.c: ends the time of the activation on top of the stack. */
void st_take_poll_time(struct st_instances *instances, st_activations *stack, uint64_t now_ns);

/* thin.c. The first takes the activation of a thin function's poll off the stack as it begins. */
void st_begin_thin_poll(struct st_instances *instances, st_activations *stack, uint64_t thread);
void st_end_thin_poll(struct st_instances *instances, st_activations *stack,
                      const struct st_event *event);
struct st_open_poll *st_open_poll_on(struct st_instances *instances, const st_activations *stack);

/* wakes.c */
void st_follow_task(struct st_instances *instances, const st_activations *stack,
                    const struct st_event *event);
const struct st_task_poll *st_task_poll_on(const struct st_instances *instances,
                                           const st_activations *stack);

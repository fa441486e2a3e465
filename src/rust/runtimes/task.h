/*
 * The tasks of async runtimes, which erase their futures' types.
 *
 * A task's header has a word, the type word, that leads to a function which is generic over the
 * future. That function's name gives the types, and the types give the layout. To add a runtime,
 * write a file like tokio.c and add its row to the table in task.c.
 */
#pragma once

#include "rust/values.h"

enum st_task_state {
    ST_NOT_A_TASK,
    ST_TASK_IDLE,
    ST_TASK_RUNNING,
    ST_TASK_MAY_RUN, /* its runtime does not tell */
};

/* The offsets are all from the header's start. */
struct st_task_layout {
    const struct st_runtime *runtime;
    struct st_rust_field type_word;
    struct st_rust_field state;
    struct st_rust_field future;
    struct st_rust_field id;
    struct st_rust_field owner;
    struct st_rust_field links[2]; /* to its scheduler, and to other tasks */
    uint64_t size;
    unsigned runs_on; /* the st_activity of the threads that poll it, or 0 */
};

struct st_rust_task {
    const struct st_task_layout *layout;
    uint64_t header;
    struct st_rust_value future;
    bool is_scan_hit; /* no pointer led to it, so it may be a stale copy */
    bool is_cancelled;
    bool is_woken;
    bool lacks_waker; /* it is idle, and no waker of it exists */
};

struct st_runtime {
    const char *space;    /* the namespace of the function */
    const char *function; /* the member of the vtable has this name too */
    const char *type;     /* it has the function's generic arguments */
    bool has_vtable;      /* or else the type word points at the function itself */
    bool keeps_results;   /* its `future` is an enum of a job and an output */

    void (*lay_out)(struct st_value_reader *reader, struct st_rust_type *type, uint64_t type_word,
                    struct st_task_layout *layout);

    /* It may narrow the task's future. */
    enum st_task_state (*read_state)(struct st_value_reader *reader, struct st_rust_task *task);
};

extern const struct st_runtime st_tokio, st_async_task, st_embassy;

/* More references to a task than this are a pointer that the allocator has left there. */
#define ST_MOST_TASK_REFERENCES (1U << 20)

/* Whether any module has one of these runtimes. */
bool st_may_have_tasks(const struct st_rust_target *target);

/* The layout of the tasks with this type word, or NULL. It lasts as long as the reader. */
const struct st_task_layout *st_task_layout_of(struct st_value_reader *reader, uint64_t type_word);

/* The layout of the task whose header is at an address, or NULL. */
const struct st_task_layout *st_task_layout_at(struct st_value_reader *reader, uint64_t header);

/* A Waker's data pointer, which for these runtimes is a task's header. */
uint64_t st_waker_data(struct st_value_reader *reader, struct st_rust_value waker);

/* The W of a Waker that was made from an Arc<W>. Its type is NULL for any other. */
struct st_rust_value st_waker_target(struct st_value_reader *reader, struct st_rust_value waker);

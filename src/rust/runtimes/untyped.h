/*
 * tokio's tasks in a program whose debug data has functions but no types, as with
 * `debug = "limited"`. Only their names and states can be told.
 */
#pragma once

#include "rust/values.h"

struct st_untyped_task {
    const char *name; /* of its future; it lasts as long as the index */
    uint64_t header;
    uint64_t id; /* 0 if unknown */
    bool is_running;
    bool is_woken;
    bool is_library;
};

/* Whether the module has such tasks. */
bool st_has_untyped_tasks(struct st_rust_index *index);

/* Whether a word points at the vtable of such a task. */
bool st_is_untyped_vtable(struct st_value_reader *reader, uint64_t word);

/* The task whose header has its vtable pointer at this address. False if it is no live one. */
bool st_read_untyped_task(struct st_value_reader *reader, uint64_t runtime_addr,
                          struct st_untyped_task *task);

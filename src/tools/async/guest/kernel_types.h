/* A kernel's types that hold registers or a task. Their shape tells, and no name of a type. */
#pragma once

#include "rust/values.h"
#include "tools/async/guest/spaces.h"

enum st_register_group {
    ST_GROUP_NONE,
    ST_GROUP_CONTEXT,    /* the return address, the stack pointer, and what a callee preserves */
    ST_GROUP_TRAP_FRAME, /* all general registers */
};

/* It goes by members that have the names of registers, alone or as arrays such as `s` and `x`. */
enum st_register_group st_register_group_of(const struct st_guest *guest,
                                            struct st_rust_type *type);

/* The pc is the return address. */
struct st_registers st_read_saved_context(const struct st_guest *guest,
                                          struct st_value_reader *reader,
                                          struct st_rust_value context);

/* Whether a value may lead to a future, a waker or a set of registers, by any kind of pointer. */
bool st_kernel_type_leads_on(struct st_guest *guest, struct st_rust_type *type);

/* A struct that has a Box<dyn Future> in place. */
struct st_task_type {
    struct st_rust_type *type;
    uint64_t box_offset;
};

typedef ST_VEC(struct st_task_type) st_task_types;

/* Appends those that the statics' types lead to as the target of a pointer. */
void st_list_task_types(struct st_guest *guest, const struct st_rust_target *kernel,
                        st_task_types *types);

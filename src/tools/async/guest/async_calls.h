/*
 * Asynchronous system calls: a task of the kernel does the work, and later writes the result where
 * a future of the user will look for it. Only that address ties the two together.
 */
#pragma once

#include "tools/async/guest/kernel_data.h"
#include "tools/async/guest/reparent.h"

/* A number that a root of the kernel keeps, and the process that it may be an address in. */
struct st_async_call {
    size_t root;
    const struct st_guest_space *space;
    uint64_t user_addr;
};

typedef ST_VEC(struct st_async_call) st_async_calls;

/* The tree has only the kernel's nodes. Roots that run a user thread are left out. */
void st_list_async_calls(const struct st_guest *guest, const struct st_kernel_data *data,
                         const st_kernel_tasks *tasks, const struct st_async_tree *tree,
                         st_async_calls *calls);

/*
 * Gives each such root the one leaf that owns its address as a new parent. The nodes from `first`
 * on are those of the space, and their roots have their places.
 */
void st_link_async_calls(const st_async_calls *calls, const struct st_guest_space *space,
                         struct st_rust_target user, struct st_async_tree *tree, size_t first,
                         st_new_parents *parents);

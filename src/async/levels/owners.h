/*
 * Private to the session: which future of the kernel drives which user address space.
 *
 * A future that runs a process must be able to switch to its page tables. So we follow the types
 * from each future's state, and take the nearest number that leads to the root table of a user
 * program: as a value of satp, a page number, or a physical or kernel address.
 */
#pragma once

#include "async/levels/spaces.h"
#include "async/snapshot.h"

struct st_ownership {
    size_t node;
    unsigned distance; /* in pointers followed */
    struct st_rv_tables tables;
    struct st_async_space *space; /* NULL if a hart is in it, but in none of our programs */
    bool has_registers;
    struct st_registers registers; /* the user's, as the kernel has saved them */
};

typedef ST_VEC(struct st_ownership) st_ownerships;

/*
 * Appends the claims of the tree's nodes, which are the kernel's, in their order. Of those on one
 * space it keeps the nearest, so several remain only for the threads of one process. It surveys
 * the spaces that it finds. False when memory is out.
 */
bool st_find_owners(struct st_async_spaces *spaces, const struct st_async_target *kernel,
                    const struct st_hart *harts, size_t hart_count,
                    const struct st_async_tree *tree, st_ownerships *claims);

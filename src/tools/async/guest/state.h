/*
 * Private to guest/: one snapshot of a guest while it is being taken. snapshot.c builds its tree,
 * and user_threads.c tells where the registers of each user thread are: on a hart, or in a frame.
 */
#pragma once

#include "tools/async/guest/async_calls.h"

typedef ST_VEC(struct st_rust_module) st_rust_modules;

struct st_guest_snapshot {
    struct st_guest *guest;
    struct st_async_tree *tree;
    bool wants_locals;
    st_harts harts;
    ST_VEC(enum st_trap_phase) phases; /* per hart */
    st_harts stopped;                  /* as they are, also in a trap's entry or return */
    struct st_kernel_data data;
    st_kernel_tasks tasks;
    st_async_calls calls;
    st_rust_modules kernel_modules;
    bool has_kernel;
    size_t kernel_end;           /* of its nodes */
    st_new_parents parents;      /* of the users' roots */
    st_new_parents call_parents; /* of the kernel's */

    /* For one space. */
    st_rust_modules modules;
    ST_VEC(struct st_async_thread) threads;
    ST_VEC(const struct st_kernel_task *) thread_tasks; /* per user thread; some are NULL */
    st_future_ids roots;
};

/*
 * A hart in a trap's entry or return counts as one in user mode. That code is assembly, so no
 * frames lead from it to the kernel's futures; but it has the user's address space and registers in
 * hand.
 */
void st_take_harts(struct st_guest_snapshot *self);

/* Whether a hart is in user mode in the space with this root table. */
bool st_has_hart_in(const struct st_guest_snapshot *self, uint64_t root);

size_t st_count_tasks(const struct st_guest_snapshot *self, uint64_t root);

/*
 * The task whose thread runs on the hart, of those that have no hart yet; or NULL. Of a process's
 * threads with the hart's thread pointer, it is that with the nearest sp.
 */
struct st_kernel_task *st_match_task(const struct st_guest_snapshot *self,
                                     const struct st_hart *hart);

struct st_kernel_task *st_task_with(const struct st_guest_snapshot *self,
                                    const struct st_hart *hart);

/* The trap frame of a thread that is on a hart is stale. The tasks must have their harts. */
void st_list_user_threads(struct st_guest_snapshot *self, const struct st_guest_space *space);

void st_find_served_threads(struct st_guest_snapshot *self);

/* The user threads of a stopped guest, whose registers are on a hart or in a trap frame. */
#pragma once

#include "tools/async/guest/kernel_tasks.h"

/* What is known of a guest at one stop. Set `guest`, and zero the rest. */
struct st_guest_stop {
    struct st_guest *guest;
    st_harts harts;
    ST_VEC(enum st_trap_phase) phases; /* per hart */
    st_kernel_tasks tasks;
};

void st_guest_stop_free(struct st_guest_stop *stop);

/*
 * A hart in a trap's entry or return counts as one in user mode. That code is assembly, so no
 * frames lead from it to the kernel's futures; but it has the user's address space and registers in
 * hand.
 */
void st_stop_read_harts(struct st_guest_stop *stop);

/* Whether a hart is in user mode in the space with this root table. */
bool st_stop_is_current(const struct st_guest_stop *stop, uint64_t root);

size_t st_stop_count_tasks(const struct st_guest_stop *stop, uint64_t root);

/* The task whose thread runs on the hart, of those that have no hart yet; or NULL. */
struct st_kernel_task *st_stop_task_on(const struct st_guest_stop *stop,
                                       const struct st_hart *hart);

struct st_user_thread {
    struct st_registers registers;
    const struct st_kernel_task *task; /* or NULL */
};

typedef ST_VEC(struct st_user_thread) st_user_threads;

/* Replaces the list. The tasks must have their harts. */
void st_stop_list_threads(const struct st_guest_stop *stop, const struct st_guest_space *space,
                          st_user_threads *threads);

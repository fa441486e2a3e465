/*
 * Private to the session: the address spaces that have been seen, and which programs each holds.
 *
 * Everything above user mode is one space. A user space is known by its root table, for as long as
 * the code in it stays the same.
 */
#pragma once

#include "tools/async/guest/program.h"
#include "tools/async/tracing/instances.h"

/* A future of the kernel. */
struct st_future_id {
    const char *type; /* or NULL */
    uint64_t runtime_addr;
};

ST_INLINE bool st_is_future(struct st_future_id driver, const struct st_async_node *node)
{
    return driver.type && node->type && node->runtime_addr == driver.runtime_addr &&
           strcmp(node->type, driver.type) == 0;
}

struct st_guest_space {
    uint64_t number;     /* for its instances; it changes when another program replaces one */
    struct st_view view; /* how it was last read */
    bool holds[ST_SESSION_MAX_PROGRAMS];
    const char *name; /* "user: app"; a text that no other space shares, or NULL for the kernel */

    /* The kernel's future that was found to drive it while it ran. The process ends with that. */
    struct st_future_id task;
    uint64_t hit_count;

    /* The kernel's future that was being polled whenever this space ran into a breakpoint. */
    struct st_future_id polled;
    bool has_several_polled;
};

/* Set the first five members, and zero the rest. */
struct st_guest {
    struct st_guest_memory machine;
    struct st_guest_program *programs;
    size_t program_count;
    struct st_instances *instances;
    struct st_arena *arena; /* for the names */

    struct st_guest_space kernel;
    ST_VEC(struct st_guest_space *) users;
    struct st_map by_root;
    struct st_dict entering; /* by a type: 1 + what st_enters_user_mode has said of it */
    uint64_t last_number;
    bool out_of_memory; /* it sticks */
};

/* It leaves the programs and the instances to their owner. */
void st_guest_free(struct st_guest *guest);

/* False once the target has failed. */
bool st_guest_is_readable(const struct st_guest *guest);

/* The user space with these tables, if it holds a program; or NULL. */
struct st_guest_space *st_guest_user_space(const struct st_guest *guest,
                                           struct st_rv_tables tables);

/* The index of the space's program that has code at this address, or ST_NO_PROGRAM. */
size_t st_guest_program_at(const struct st_guest *guest, const struct st_guest_space *space,
                           uint64_t runtime_addr);

/* Whether a view has pages where some program has code. It is far cheaper than a survey. */
bool st_guest_may_have_program(const struct st_guest *guest, const struct st_view *view);

/* The program whose code a hart is in, and its space; or NULL. It mostly costs one small read. */
struct st_guest_program *st_guest_locate_hart(struct st_guest *guest, const struct st_hart *hart,
                                              struct st_guest_space **space);

/* A new process has begun in it. */
void st_guest_restart_process(struct st_guest *guest, struct st_guest_space *space, size_t program);

/* Checks which programs a user's view holds now. NULL if none. */
struct st_guest_space *st_guest_scan_user(struct st_guest *guest, const struct st_view *view);

/* The same for the kernel, which is sought in the views of the harts and in those seen before. */
struct st_guest_space *st_guest_scan_kernel(struct st_guest *guest, const struct st_hart *harts,
                                            size_t count);

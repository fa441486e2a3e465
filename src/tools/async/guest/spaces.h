/*
 * A guest: a machine under a debugger, the address spaces that have been seen in it, and which
 * programs each holds.
 *
 * Everything above user mode is one space. A user space is known by its root page table, for as
 * long as the code in it stays the same.
 */
#pragma once

#include "tools/async/guest/program.h"

ST_INLINE struct st_future_id st_future_of(const struct st_async_node *node)
{
    return (struct st_future_id){node->type, node->runtime_addr};
}

ST_INLINE bool st_is_future(struct st_future_id future, const struct st_async_node *node)
{
    return future.type && node->type && node->runtime_addr == future.runtime_addr &&
           strcmp(node->type, future.type) == 0;
}

struct st_guest_space {
    uint64_t number;     /* for its instances; it changes when another program replaces one */
    struct st_view view; /* how it was last read */
    st_guest_images images;

    /* "user: app" or "user: app #2", at an address of its own; or NULL for the kernel. */
    const char *name;
    const struct st_guest_elf *named_after;
    unsigned ordinal; /* among the processes of that program, from 1 */

    /* The kernel's future that was found to run it. The process ends with that. */
    struct st_future_id task;
    uint64_t hit_count;

    /* The kernel's future that was being polled whenever this space ran into a breakpoint. */
    struct st_future_id polled;
    bool has_several_polled;
};

/* The outermost future of the kernel that a hart has entered last. */
struct st_hart_poll {
    uint64_t hart;
    uint64_t sp;
    struct st_future_id future;
};

/* The user thread that a hart in the kernel serves, as a snapshot has found. */
struct st_served_thread {
    struct st_thread hart; /* as it stood then */
    struct st_guest_space *space;
    struct st_registers registers;
};

struct st_guest {
    struct st_guest_memory memory;
    struct st_tracer *tracer;
    struct st_guest_elf *programs; /* in the arena, as the user spaces are */
    size_t program_count;

    struct st_guest_space kernel;
    ST_VEC(struct st_guest_space *) users;
    struct st_map by_root;
    uint64_t last_number;
    struct st_arena arena;
    uint64_t unknown_kernel_pc; /* where a hart was above user mode in none of the programs, or 0 */

    /* These are for snapshot.h. */
    ST_VEC(struct st_served_thread) served;
    bool has_process_table; /* processes were found that no future owns */
    struct st_map leads;    /* see kernel_scan.c */

    /* These are for kernel_tasks.h. */
    ST_VEC(struct st_hart_poll) polls;
    struct st_dict enters_user_mode; /* by a future's type: the answer plus one */
};

/* The programs come next; see given.h. */
void st_guest_init(struct st_guest *guest, struct st_tracer *tracer, struct st_target *target);
void st_guest_free(struct st_guest *guest);

/* False once the target has failed. */
bool st_guest_is_readable(const struct st_guest *guest);

/* The user space with these tables, if it holds a program; or NULL. */
struct st_guest_space *st_guest_user_space(const struct st_guest *guest,
                                           struct st_page_tables tables);

/* The space's image that has code at this address, or none. `space` may be NULL. */
struct st_guest_image st_guest_image_at(const struct st_guest_space *space, uint64_t runtime_addr);

/* What a walk of a thread in the space needs. In a process it knows code of other files too. */
struct st_unwind_target st_guest_unwind_view(struct st_guest_space *space);

/* The image whose code a hart is in, and its space; or none. It mostly costs one small read. */
struct st_guest_image st_guest_locate_hart(struct st_guest *guest, const struct st_hart *hart,
                                           struct st_guest_space **space);

/* A new process has begun in the space. */
void st_guest_restart_process(struct st_guest *guest, struct st_guest_space *space,
                              struct st_guest_image image);

/* Adds the position-independent programs that have code in these pages of the view. */
void st_guest_search_pages(struct st_guest *guest, const struct st_view *view,
                           const st_executable_pages *pages);

/* Checks which programs a user's view holds now. NULL if none. */
struct st_guest_space *st_guest_scan_user(struct st_guest *guest, const struct st_view *view);

/* The same for the kernel, in the views of the harts and in the one where it was seen before. */
bool st_guest_scan_kernel(struct st_guest *guest, const st_harts *harts);

/*
 * The threads of a kernel: those on harts, and those that wait in a saved context. Each may serve a
 * user thread, whose trap frame is often on its stack.
 */
#pragma once

#include "tools/async/guest/kernel_scan.h"
#include "tools/async/guest/process_search.h"

struct st_kernel_thread {
    const struct st_hart *hart;      /* NULL if it waits */
    const struct st_hart *user_hart; /* that runs its user code now, or NULL */
    const char *place;
    struct st_rust_value owner; /* of its saved context; it has no type for a hart's */
    struct st_registers registers;
    struct st_address_range stack; /* the part that was unwound */
    uint64_t outermost;            /* the start of that frame's function, or 0 */
    bool is_whole;                 /* the walk has reached a function that nothing has called */
    bool is_cut;
    bool is_stale; /* it runs now, has never run or has ended, so its registers say nothing */

    struct st_user_thread user; /* its tables have no levels if it serves none */
};

typedef ST_VEC(struct st_kernel_thread) st_kernel_threads;

/*
 * Appends the threads of the harts that are in the kernel, and then one for each context. Returns
 * how many that wait could not be unwound.
 */
size_t st_find_kernel_threads(struct st_guest *guest, struct st_process_search *search,
                              const st_harts *harts, const struct st_kernel_scan *scan,
                              st_kernel_threads *threads);

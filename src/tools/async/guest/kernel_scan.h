/*
 * What a kernel's statics lead to where a snapshot does not go: through raw pointers, intrusive
 * lists, lazy statics and wakers that have no type. The words of hart_words.h lead to tasks too.
 *
 * Such a pointer may dangle. So a future counts only if its vtable and its state are sound, and a
 * thread only if kernel_threads.h can unwind it.
 */
#pragma once

#include "rust/values.h"
#include "tools/async/guest/spaces.h"

/* The outermost future of a task. */
struct st_scanned_task {
    struct st_rust_value future;
    struct st_rust_value owner; /* the object that has it, or its box */
    bool is_hidden;             /* no safe pointer led to it, or a hart has it in hand */
};

/* The registers that a thread has left at a switch. They are stale while it runs. */
struct st_saved_context {
    struct st_registers registers;
    struct st_rust_value owner;
};

struct st_kernel_scan {
    ST_VEC(struct st_scanned_task) tasks;
    ST_VEC(struct st_saved_context) contexts;
    st_rust_values processes; /* objects outside all futures that have a trap frame, or its box */

    size_t lost_waker_count; /* of those that lead to nothing known */
    bool is_cut;             /* the data is too large */
};

/* Fills a zeroed one. */
void st_scan_kernel_data(struct st_guest *guest, struct st_value_reader *reader,
                         const st_harts *harts, struct st_kernel_scan *found);
void st_kernel_scan_free(struct st_kernel_scan *found);

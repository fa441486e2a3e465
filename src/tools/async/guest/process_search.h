/*
 * From a kernel's data to the user thread that it describes: its page tables and its trap frame.
 *
 * We follow the types, and take the nearest number that leads to the root table of a process: as a
 * value of satp, a page number, or a physical or kernel address.
 */
#pragma once

#include "rust/values.h"
#include "tools/async/guest/spaces.h"

/* Memory that may hold a trap frame. */
struct st_frame_area {
    uint64_t addr;
    size_t size;
    bool is_physical;
    uint64_t holder; /* the address of the object that points at it */
};

struct st_user_thread {
    struct st_page_tables tables;
    struct st_guest_space *space; /* NULL if it has none of our programs */
    unsigned hops;                /* the pointers that were followed to the tables */
    bool is_exclusive;            /* none of them is shared or raw */

    struct st_frame_area frame;    /* its `addr` is 0 if no trap frame was found */
    struct st_registers registers; /* the user's, as the kernel has saved them */
    size_t held_root; /* the only root that the object with the frame points at, plus one; or 0 */
};

struct st_process_search;

/* It lasts for one stop. It scans the spaces that it comes across. */
struct st_process_search *
st_process_search_new(struct st_guest *guest, struct st_rust_target kernel, const st_harts *harts);
void st_process_search_free(struct st_process_search *search);

struct st_value_reader *st_process_search_reader(struct st_process_search *search);

/* Makes the future at this address known as the root with this index, for `held_root`. */
void st_process_search_add_root(struct st_process_search *search, uint64_t runtime_addr,
                                size_t index);

/* False if the values lead to no tables, or to several that are equally near. */
bool st_find_user_thread(struct st_process_search *search, const st_rust_values *values,
                         unsigned most_hops, struct st_user_thread *thread);

/* The tables of a process that a number names in any of those ways; or ones with no levels. */
struct st_page_tables st_tables_named_by(struct st_process_search *search, uint64_t number);

/* Sets `frame` and `registers`, if the area has a trap frame that suits the thread's space. */
bool st_read_trap_frame(struct st_guest *guest, struct st_frame_area area,
                        struct st_user_thread *thread);

/* Whether a word in the area of the thread's trap frame has this value. */
bool st_trap_frame_has(struct st_guest *guest, const struct st_user_thread *thread, uint64_t word);

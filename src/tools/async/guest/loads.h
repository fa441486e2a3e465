/*
 * Finding a position-independent program before its first instruction runs.
 *
 * Whoever maps its code, the kernel or a dynamic loader by a system call, the kernel then fences
 * its page tables. So we stop there, and look at the pages of code that are new. If one is still
 * blank, we look again when the hart returns to user mode. To stop at every such return would
 * starve a guest that has a fast timer, since QEMU translates its code anew after each stop.
 */
#pragma once

#include "tools/async/guest/spaces.h"

/* The pages of code that a process had when we last looked. */
struct st_known_code {
    struct st_map pages;   /* by runtime address: the physical address plus one */
    unsigned returns_left; /* to the kernel, for which we wait for blank ones to be filled */
};

/* A zeroed one has not started. Its members are private. */
struct st_load_watch {
    ST_VEC(struct st_known_code) spaces;
    struct st_map by_root; /* the index in `spaces`, plus one */
    size_t waiting_count;  /* of spaces with blank pages */
};

void st_load_watch_free(struct st_load_watch *watch);

/* Whether there is such a program, and a way to see it being loaded. */
bool st_guest_has_loads(const struct st_guest *guest);

/* The guest may have run unwatched, so this looks at the spaces that its harts are in. */
void st_load_watch_start(struct st_load_watch *watch, struct st_guest *guest);

/* Appends the ELF addresses in the program that need a breakpoint now. */
void st_load_watch_breakpoints(const struct st_load_watch *watch,
                               const struct st_guest_elf *program, st_u64s *elf_addrs);

/* A hart has stopped at any breakpoint. True if other breakpoints are needed from now on. */
bool st_load_watch_hit(struct st_load_watch *watch, struct st_guest *guest,
                       const struct st_hart *hart);

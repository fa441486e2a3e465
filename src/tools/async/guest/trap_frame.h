/*
 * Private to the session: finding the registers of a user thread where a kernel has saved them.
 *
 * Kernels differ in all but this: x1 to x31 lie in order, with the pc close by.
 */
#pragma once

#include "tools/async/guest/spaces.h"

/* Searches `size` bytes of the kernel's memory. False unless ra, sp and pc all suit the space. */
bool st_find_trap_frame(const struct st_guest *guest, const struct st_guest_space *space,
                        const struct st_view *kernel, uint64_t runtime_addr, size_t size,
                        struct st_registers *registers);

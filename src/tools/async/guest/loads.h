/*
 * Finding a position-independent program before its first instruction runs.
 *
 * Whoever maps its code, the kernel or a dynamic loader by a system call, the kernel then returns
 * to user mode. So we stop at those returns, and look at the pages of code that are new.
 */
#pragma once

#include "tools/async/guest/spaces.h"

/* Whether there is such a program, and a way to see it being loaded. */
bool st_guest_has_loads(const struct st_guest *guest);

/* The hart stands at one of the `trap_returns` of the kernel. */
void st_guest_note_trap_return(struct st_guest *guest, const struct st_hart *hart);

/* Where the inlined calls of a function begin. */
#pragma once

#include "rust/functions.h"

/*
 * Appends the ELF address of the first instruction of each, for all instantiations. As with a
 * debugger's breakpoint, the optimizer may have moved that instruction. It reads all inlined calls.
 */
void st_inlined_call_entries(const struct st_functions *functions,
                             const struct st_function *function, st_u64s *elf_addrs);

/* What a module's unwind rules and code tell of a whole function. Any thread may call these. */
#pragma once

#include "module/module.h"

/* Where the entry of the call frame information that covers an address begins; 0 without one. */
uint64_t st_unwind_entry_start(struct st_module *module, uint64_t elf_addr);

/*
 * How far the frame pointer is above the stack pointer at an instruction, by the code that leads
 * there from the function's entry. False unless that code fixes the distance.
 */
bool st_frame_pointer_distance(struct st_module *module, uint64_t elf_addr, int64_t *distance);

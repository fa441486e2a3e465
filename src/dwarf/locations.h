/* Where a variable is (DWARF 5, 2.6), as far as that does not depend on the moment. */
#pragma once

#include "dwarf/entry.h"

/* False unless the variable is at one fixed address. */
bool st_location_address(const struct st_entry *variable, uint64_t *elf_addr);

/* Its offset from the frame base of `function`. False if it never is in the frame. */
bool st_location_frame_offset(const struct st_entry *variable, const struct st_entry *function,
                              int64_t *offset);

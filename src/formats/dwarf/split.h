/* Split DWARF: a skeleton's unit in a .dwo file or a .dwp package (DWARF 5, 3.1.2 and 7.3.5). */
#pragma once

#include "formats/dwarf/unit.h"

/*
 * Finds the skeleton's unit in a split file by its id, and reads its header into *unit, with the
 * bases that a split unit does not state. The code in err is ENOENT if the file lacks the unit.
 */
bool st_split_find(struct st_dwarf *split, const struct st_unit *skeleton, struct st_unit *unit,
                   struct st_read_buffer *buffer, struct st_abbrev_store *store,
                   struct st_error *err);

/* Where a split unit's offsets of strings start, in its part of their section. */
uint64_t st_split_strings_at(const struct st_unit *unit);

/*
 * Where the units of .debug_info start.
 *
 * Only the chain of their lengths tells, so the directory grows from the front and no further than
 * it is asked to. After a damaged length it goes on at the next unit that .debug_aranges lists.
 * These functions fail only when memory is out.
 */
#pragma once

#include "formats/dwarf/dwarf.h"

/* Notes the starts below `end`, with the directory's lock held by the caller. */
bool st_directory_extend(struct st_dwarf *dwarf, uint64_t end, struct st_read_buffer *buffer);

/* Sets *start to the last start at or before `offset`. */
bool st_directory_find(struct st_dwarf *dwarf, uint64_t offset, uint64_t *start);

/* .debug_aranges: the index from addresses to units (DWARF 5, 6.1.2). */
#pragma once

#include "formats/dwarf/dwarf.h"
#include "table/cu_map.h"

/*
 * Adds each sound set to the listing. A damaged one gets a warning and is left out, so that its
 * unit is searched like any other that is not listed. False when memory is out.
 */
bool st_aranges_read(struct st_dwarf *dwarf, const struct st_module_code *code,
                     const struct st_warner *warner, struct st_listing *out);

/* Finding the name and declaration of each scope's function (DWARF 5, 2.13.2 and 3.3.8). */
#pragma once

#include "formats/dwarf/line_header.h"

/*
 * Replaces the builder's functions, and turns each scope's reference to a DIE into a function's
 * number. A linkage name is preferred, unless `short_names` is set. `seen` is working memory.
 */
bool st_names_resolve(const struct st_unit *unit, struct st_line_header *files, bool short_names,
                      struct st_map *seen, struct st_error *err);

/* Type DIEs (DWARF 5, chapter 5). */
#pragma once

#include "formats/dwarf/die.h"

/* The size of an object of this type. False if it is not stated, or known only at run time. */
bool st_type_size(struct st_die type, uint64_t *size);

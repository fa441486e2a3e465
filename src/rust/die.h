/* Shorthands for reading the DIEs that rustc writes. */
#pragma once

#include "formats/dwarf/die.h"

/* The reference that leads to a DIE. */
st_die_ref st_rust_ref(const struct st_die *die);

/* The reverse, in a unit that is known. */
ST_INLINE bool st_rust_die_in(const struct st_unit *unit, st_die_ref ref, struct st_die *out)
{
    return st_die_at(unit, ref - st_die_in_unit(unit, 0), out);
}

/* An attribute that is a constant, or 0. */
uint64_t st_rust_number(const struct st_die *die, uint64_t attribute);

/* An attribute of the DIE itself that is a string, or an empty slice. */
ST_INLINE struct st_slice st_rust_own_string(const struct st_die *die, uint64_t attribute)
{
    struct st_value value = st_die_value(die, attribute);
    return st_unit_string(die->unit, &value);
}

/* ThinLTO leaves only the names of types in the units that it imports functions from. */
ST_INLINE bool st_rust_is_declaration(const struct st_die *die)
{
    return st_die_value(die, DW_AT_declaration).form != 0;
}

/* Steps to the next child with this tag, of the DIE that the walk began at. */
bool st_next_child(struct st_die_walk *walk, uint16_t tag);
bool st_first_child(const struct st_die *parent, uint16_t tag, struct st_die *child);

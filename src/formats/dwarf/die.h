/*
 * Any DIE with any attribute (DWARF 5, 2.1 and 2.2), for readers of variables and types.
 *
 * It is general and not fast; a lookup uses formats/dwarf/scopes.h. A DIE lasts as long as the
 * bytes of its unit. Damage shows as a DIE or an attribute that is not there.
 */
#pragma once

#include "formats/dwarf/die_constants.h"
#include "formats/dwarf/reference.h"

struct st_die {
    const struct st_unit *unit;
    const struct st_abbrev *abbrev; /* it has the tag */
    size_t attributes_at;           /* from the unit's start */
};

/* The DIE at `at` bytes from the unit's start, such as unit->root_at. */
bool st_die_at(const struct st_unit *unit, uint64_t at, struct st_die *out);

/* The DIE's own attribute. Its form is 0 if there is none. */
struct st_value st_die_value(const struct st_die *die, uint64_t name);

/* The same, but failing that, the one of its abstract origin or its declaration: *owner's. */
struct st_value st_die_inherited(const struct st_die *die, uint64_t name, struct st_die *owner);

/* The DIE that an own or inherited attribute refers to, in any unit. `out` may be `die`. */
bool st_die_follow(const struct st_die *die, uint64_t name, struct st_die *out);

/* The own or inherited DW_AT_name. It is empty if there is none. */
struct st_slice st_die_name(const struct st_die *die);

/* False unless the value is of class constant. */
bool st_value_constant(const struct st_value *value, uint64_t *number);

/* False unless the value is a block or an expression. */
bool st_value_block(const struct st_unit *unit, const struct st_value *value,
                    struct st_cursor *bytes);

/* A walk over all that is below one DIE, parents before their children. */
struct st_die_walk {
    struct st_die die;         /* the current one */
    size_t depth;              /* 1 for a child of the DIE that the walk began at */
    struct st_die_slots slots; /* what formats/dwarf/abbrev.h keeps of it */
    struct st_cursor in;       /* it has failed if the walk met damage */
    size_t next_depth;
};

void st_die_walk_begin(struct st_die_walk *walk, const struct st_die *parent);
bool st_die_walk_next(struct st_die_walk *walk);

/* Leaves out what is below the current DIE. */
void st_die_walk_skip_children(struct st_die_walk *walk);

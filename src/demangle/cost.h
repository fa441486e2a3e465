/*
 * Private to demangle.c: what a name costs libiberty beyond its output, which we can cut short.
 * Three of its loops print nothing, and one of its arrays on the stack grows with a product.
 */
#pragma once

#include "base/cursor.h"

struct st_demangle_cost {
    size_t stack_size;    /* besides what is in proportion to the name */
    bool has_large_packs; /* perhaps: ask st_packs_are_too_large */
    bool is_endless;
};

struct st_demangle_cost st_cxx_demangle_cost(struct st_slice name);

/* Whether a C++ name, with its substitutions written out, is too large to search for packs. */
bool st_packs_are_too_large(const char *name, int options);

/*
 * Changes one letter of all that looks like a Rust binder of thousands of lifetimes, and tells if
 * there was any. A hash or an identifier stays valid with that letter, and a true binder does not.
 */
bool st_hide_long_binders(char *name);

/* Whether a D name's references to earlier types might expand to many megabytes. */
bool st_d_name_is_too_large(const char *name);

/* Whether an Ada name might outgrow libiberty's buffer, which has room for one attribute. */
bool st_ada_name_overflows(const char *name);

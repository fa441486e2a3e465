/*
 * Telling Ada's names from C's. GNAT writes Shapes.Area as shapes__area, which a C function may be
 * called too, so a name is decoded only on other evidence. DWARF has each unit's language; this is
 * for symbols that it does not cover.
 */
#pragma once

#include "module/module.h"

/* That of a subprogram which is a library unit itself, as a main program is. */
#define ST_ADA_SUBPROGRAM_PREFIX "_ada_"

/* A quick test: whether decoding the name as Ada's could change it. */
ST_INLINE bool st_looks_like_ada(struct st_slice name)
{
    bool is_lower = name.length > 0 && name.text[0] >= 'a' && name.text[0] <= 'z';
    return is_lower ? memmem(name.text, name.length, "__", 2) != NULL
                    : st_slice_starts(name, ST_ADA_SUBPROGRAM_PREFIX);
}

/* Whether such a name is in one of the module's Ada packages. Any thread may call it. */
bool st_is_in_ada_package(struct st_module *module, struct st_slice name);

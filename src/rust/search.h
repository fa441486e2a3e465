/* The types or the functions of one namespace, in every unit of an index. */
#pragma once

#include "base/sort.h"
#include "rust/index.h"

/* How a unit lists them. Half of a path is enough to pass nearly all others. */
ST_INLINE uint64_t st_rust_listed(uint64_t path, uint32_t offset_in_unit)
{
    return st_sort_item((uint32_t)path, offset_in_unit);
}

struct st_rust_search {
    struct st_rust_index *index;
    uint64_t path;
    uint16_t tag; /* DW_TAG_structure_type, or DW_TAG_subprogram for those that have a name */
    size_t unit;  /* these two start as 0 */
    size_t next;
};

bool st_rust_search_next(struct st_rust_search *search, struct st_die *out);

/* Whether a namespace has types. */
bool st_rust_has_namespace(struct st_rust_index *index, uint64_t path);

/* The type of this name in a namespace, or ST_NO_DIE. */
st_die_ref st_rust_named(struct st_rust_index *index, uint64_t path, struct st_slice name);

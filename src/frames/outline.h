/* Private to frames/: where a unit's functions and named scopes are, found in one quick pass. */
#pragma once

#include "rust/index.h"

struct st_outlined_code {
    struct st_address_range range;
    struct st_die function;
};

/* A namespace, or any DIE with children that stands in one or in the root. */
struct st_outlined_scope {
    struct st_die die;
    size_t end;      /* from the unit's start */
    uint32_t parent; /* its place in the list, from 1; 0 for the root */
};

struct st_outline {
    const struct st_unit *unit;
    bool is_from_gcc;
    bool has_types;                       /* with -g1 it has none, nor any variable */
    bool is_thorough;                     /* `code` also has what is in classes and functions */
    ST_VEC(struct st_outlined_code) code; /* by address */
    ST_VEC(struct st_outlined_scope) scopes;
};

/* The outlines of one module. Set `index`, and zero the rest. */
struct st_outlines {
    struct st_rust_index *index;
    struct st_map by_unit;
    ST_VEC(struct st_outline *) all;
};

void st_outlines_free(struct st_outlines *outlines);
struct st_outline *st_outline_of(struct st_outlines *outlines, const struct st_unit *unit);

/* The function of a unit whose code has this address. */
bool st_outline_find_function(struct st_outlines *outlines, const struct st_unit *unit,
                              uint64_t elf_addr, struct st_die *function);

/* Appends the namespaces and classes around a DIE, each with its "::". */
void st_put_scopes_around(struct st_buffer *out, struct st_outlines *outlines,
                          const struct st_die *die);

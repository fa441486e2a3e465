/* Variables (DWARF 5, 4.1): those at fixed addresses, and the locals of a function. */
#pragma once

#include "formats/dwarf/die_reader.h"

struct st_static_variable {
    uint64_t elf_addr;
    const char *name; /* in the DIE reader's arena */
    struct st_declaration declared;
};

typedef ST_VEC(struct st_static_variable) st_static_variables;

/* Appends those of all units. Nothing indexes them by address, so it reads all of .debug_info. */
void st_collect_static_variables(struct st_die_reader *die_reader, st_static_variables *out);

struct st_local {
    struct st_slice function; /* both names are empty if unknown */
    struct st_slice name;
    struct st_declaration declared;
    int64_t frame_offset;
    uint64_t size;
    uint64_t tag_offset; /* of memory tagging */
    bool has_frame_offset;
    bool has_size;
    bool has_tag_offset;
};

/* The names last until it returns. */
typedef void st_local_visitor(const struct st_local *local, void *context);

/*
 * Visits the parameters and variables of the innermost function or inlined call at an address, and
 * of all that is inlined into it.
 */
void st_visit_locals(struct st_die_reader *die_reader, uint64_t unit_offset, uint64_t elf_addr,
                     st_local_visitor *visit, void *context);

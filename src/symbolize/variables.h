/* A module's variables. Nothing is read before the first question, which any thread may ask. */
#pragma once

#include "formats/dwarf/variables.h"
#include "module/module.h"

struct st_variables {
    struct st_module *module;
    struct st_die_reader die_reader;

    /* The rest is private. */
    pthread_mutex_t lock;
    const struct st_cu_map *units; /* of the DWARF, if the module has its tables from elsewhere */
    bool has_statics;
    st_static_variables statics;
    st_u64s by_offset; /* st_sort_item(offset in the data's layout, index in statics) */
};

/* The module must outlive them. */
void st_variables_init(struct st_variables *variables, struct st_module *module);
void st_variables_free(struct st_variables *variables);

/* What is unknown is NULL or 0. */
struct st_datum {
    const struct st_text *symbol;
    uint64_t start; /* in the terms of the address that was looked up */
    uint64_t size;
    struct st_declaration declared; /* without DWARF, the symbol table may still have a file */
};

/* Describes the symbol in the result of looking `address` up. False when memory is out. */
bool st_variables_describe(struct st_variables *variables, uint64_t address,
                           const struct symtrail_result *result, struct st_datum *out);

/* st_visit_locals, at an address that has been looked up. False when memory is out. */
bool st_variables_visit_locals(struct st_variables *variables, uint64_t elf_addr,
                               st_local_visitor *visit, void *context);

/* The offset of the unit that owns an address, for one thread that then uses the DIE reader. */
bool st_variables_find_unit(struct st_variables *variables, uint64_t elf_addr,
                            uint64_t *unit_offset);

/* The symbol that names an address, for those who need no lookup's whole answer. */
#pragma once

#include "module/module.h"

struct st_enclosing_symbol {
    uint64_t start; /* an ELF address */
    uint64_t size;  /* 0 if it has none */
    struct st_slice name;

    /* For st_symbol_next_alias. */
    const struct st_symbol_table *table;
    const struct st_symbol *symbol;
};

/* False if there is none, or memory is out; *out is then left as it was. */
bool st_find_enclosing_symbol(struct st_module *module, enum st_space space, uint64_t elf_addr,
                              struct st_enclosing_symbol *out);

ST_INLINE bool st_find_function_symbol(struct st_module *module, uint64_t elf_addr,
                                       struct st_enclosing_symbol *out)
{
    return st_find_enclosing_symbol(module, ST_SPACE_CODE, elf_addr, out);
}

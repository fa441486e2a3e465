/* Which of an ELF module's symbols are names for its code or data. */
#pragma once

#include "module/module.h"

/* A weak one has the next st_symbol.rank, and a global one that after. A label has this much less.
 */
#define ST_RANK_OF_LOCAL_FUNCTION 3U

/* See st_module_ops.load_symbols. */
bool st_elf_module_load_symbols(struct st_module *module, enum st_space space,
                                struct st_symbol_table *table);

/* Which of an ELF module's symbols are names for its code or data. */
#pragma once

#include "module/module.h"

/* See st_module_ops. */
bool st_elf_module_load_symbols(struct st_module *module, enum st_space space,
                                struct st_symbol_table *table);
bool st_elf_module_load_symbols_at(struct st_module *module, const st_u32s *points,
                                   struct st_symbol_table *table);

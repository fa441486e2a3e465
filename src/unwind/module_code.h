/* Private to unwind/: a module's code and symbols, for working rules out. Addresses are ELF's. */
#pragma once

#include "module/module.h"
#include "unwind/derive.h"

/* Its `arch` is NULL for a machine that we do not know. */
struct st_code_reader st_module_code_reader(struct st_module *module);

/* What the module knows of a place in its code. The pc has its mode bit. */
struct st_code_query st_module_code_query(struct st_module *module, uint64_t pc,
                                          uint64_t lookup_pc);

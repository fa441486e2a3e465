/* Modules of the formats that list functions. */
#pragma once

#include "module/module.h"

bool st_gsym_module_load(struct st_module *module, struct st_error *err);
bool st_breakpad_module_load(struct st_module *module, struct st_error *err);

/* Gives an ELF module that has no DWARF the tables of Go's runtime. False when memory is out. */
bool st_go_overlay(struct st_module *module, struct st_error *err);

/* The same for a GSYM file beside it, if the settings ask for that. */
bool st_gsym_overlay(struct st_module *module, struct st_error *err);

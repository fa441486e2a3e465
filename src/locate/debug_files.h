/*
 * The files that hold an ELF module's debug data in its stead.
 *
 * Each function gives a file that the module now owns, for the caller to st_elf_close, or NULL.
 * If all that was found had to be refused, it warns. It fails only when memory is out.
 */
#pragma once

#include "module/module.h"

/* The separate debug file. It has DWARF, or else at least the symbols that the module lacks. */
bool st_open_debug_file(struct st_module *module, struct st_elf **out);

/* The file that dwz has moved a part of `debug`'s DWARF to. */
bool st_open_supplement(struct st_module *module, struct st_elf *debug, struct st_elf **out);

/* The .dwp package for the skeleton units in `debug`. */
bool st_open_package(struct st_module *module, const struct st_elf *debug, struct st_elf **out);

/* The GSYM file that llvm-symbolizer would take. It is no ELF file, and needs no closing. */
bool st_open_gsym(struct st_module *module, struct st_file **out);

/* The symbols that are compressed into .gnu_debugdata. */
bool st_open_mini_debug_info(struct st_module *module, struct st_elf **out);

/* See st_dwarf_host.each_split_file. */
bool st_each_split_file(const struct st_module *module, const struct st_elf *debug,
                        struct st_slice directory, struct st_slice name,
                        bool (*use)(const struct st_file *file, void *argument), void *argument);

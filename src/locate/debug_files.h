/*
 * Finding the files that hold an ELF file's debug data in its stead.
 *
 * Each st_locate function gives the caller a file, or NULL. If all that was found had to be
 * refused, it warns. It returns false only when memory is out.
 */
#pragma once

#include "formats/elf/elf.h"
#include "locate/settings.h"

/* The program or library whose debug data is wanted. */
struct st_debug_owner {
    const struct st_settings *settings;
    const char *path; /* for warnings */
    struct st_elf *elf;
    bool has_all_symbols;
};

/* The separate debug file. It has DWARF, or else at least the symbols that the owner lacks. */
bool st_locate_debug_file(const struct st_debug_owner *owner, struct st_file **out);

/* The file that dwz has moved a part of `debug`'s DWARF to. */
bool st_locate_supplement(const struct st_debug_owner *owner, struct st_elf *debug,
                          struct st_file **out);

/* The .dwp package for the skeleton units in `debug`. */
bool st_locate_package(const struct st_debug_owner *owner, const struct st_elf *debug,
                       struct st_file **out);

/* The GSYM file that llvm-symbolizer would take. */
bool st_locate_gsym(const struct st_debug_owner *owner, struct st_file **out);

/* See st_dwarf_host.each_split_file. */
bool st_each_split_file(const struct st_debug_owner *owner, const struct st_elf *debug,
                        struct st_slice directory, struct st_slice name,
                        bool (*use)(const struct st_file *file, void *argument), void *argument);

/* Warns that a file is not used, if `why` holds an error. False if that is ENOMEM. */
bool st_warn_unused(const struct st_debug_owner *owner, const struct st_error *why);

/* An ELF file as a module. */
#pragma once

#include "formats/dwarf/dwarf.h"
#include "locate/content_checksums.h"
#include "locate/debug_files.h"
#include "module/module.h"

/* The state behind st_module.format. */
struct st_elf_module {
    struct st_debug_owner owner;
    struct st_elf *debug_elf; /* the one with the DWARF; it may be the module's own, or NULL */
    struct st_dwarf *dwarf;
    struct st_reader *dwarf_reader; /* also when an index has replaced it in the module */

    /* Other files; any may be NULL. See locate/debug_files.h. */
    struct st_elf *separate;
    struct st_elf *mini;
    struct st_elf *supplement;

    pthread_mutex_t package_lock; /* guards the rest */
    bool has_searched_package;
    struct st_elf *package_elf;
    struct st_dwarf *package;
    atomic_bool is_package_doubted;
};

bool st_elf_module_load(struct st_module *module, struct st_error *err);

/* NULL if the module is of another format. */
const struct st_elf_module *st_elf_module_of(const struct st_module *module);

/* They are NULL for a module of another format. */
struct st_checksummed_files st_module_checksummed_files(const struct st_module *module);

/* In an object file, the ELF address of an offset in the first section that is long enough. */
bool st_elf_module_place_offset(const struct st_module *module, uint64_t offset,
                                uint64_t *elf_addr);

/* An ELF file as a module. */
#pragma once

#include "dwarf/dwarf.h"
#include "symbolize/module.h"

/* The state behind st_module.format. */
struct st_elf_module {
    struct st_elf *debug_elf; /* the one with the DWARF; it may be the module's own, or NULL */
    struct st_dwarf *dwarf;
};

bool st_elf_module_load(struct st_module *module, struct st_error *err);

/* In an object file, the ELF address of an offset in the first section that is long enough. */
bool st_elf_module_place_offset(const struct st_module *module, uint64_t offset,
                                uint64_t *elf_addr);

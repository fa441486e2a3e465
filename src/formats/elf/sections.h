/* The content of sections: decompressed, and in an object file, relocated. */
#pragma once

#include "formats/elf/elf.h"

/*
 * The section's content, owned by the ELF file; empty for SHT_NOBITS. Any thread may call it.
 * Relocations are applied to debug sections, and only in an object file: vmlinux keeps relocations
 * that its linker has already applied.
 */
struct st_lazy_section *
st_elf_lazy_section(struct st_elf *elf, const struct st_elf_section *section, struct st_error *err);

/* The content of a section that is found by name, whole. It has failed if there is none. */
struct st_cursor st_elf_section_content(struct st_elf *elf, const char *name);

/* The section `.debug_KIND` or `.zdebug_KIND` followed by `suffix`, if it has content. */
const struct st_elf_section *st_elf_debug_section(const struct st_elf *elf, const char *kind,
                                                  const char *suffix);

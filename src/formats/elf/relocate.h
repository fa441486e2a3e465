/* Applying an object file's relocations to its debug sections. */
#pragma once

#include "formats/elf/elf.h"

#define ST_SHT_CREL 0x40000014 /* LLVM's compact form of SHT_REL and SHT_RELA */

ST_INLINE bool st_elf_has_relocations(const struct st_elf_section *section)
{
    return section->type == SHT_REL || section->type == SHT_RELA || section->type == ST_SHT_CREL;
}

/* Patches the content of section `index`, which no other thread may use yet. */
bool st_elf_relocate(struct st_elf *elf, size_t index, struct st_lazy_section *content,
                     struct st_error *err);

/* Whether relocating reads sections of this type; those are never relocated themselves. */
ST_INLINE bool st_elf_is_relocation_input(const struct st_elf_section *section)
{
    uint32_t type = section->type;
    return st_elf_has_relocations(section) || type == SHT_SYMTAB || type == SHT_DYNSYM ||
           type == SHT_STRTAB || type == SHT_SYMTAB_SHNDX;
}

struct st_relocation {
    uint64_t offset;
    uint32_t type;
    uint32_t symbol;
    uint64_t addend; /* 0 for SHT_REL, whose addend is in the place that it patches */
};

/* Reads the next entry of an SHT_REL or SHT_RELA section. False at the end. */
bool st_elf_next_relocation(const struct st_elf *elf, const struct st_elf_section *section,
                            struct st_cursor *in, struct st_relocation *relocation);

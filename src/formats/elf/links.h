/* The sections by which an ELF file names the files that hold its debug data. */
#pragma once

#include "formats/elf/elf.h"

/* .gnu_debuglink. The name belongs to the ELF file. */
struct st_debug_link {
    const char *name;
    uint32_t crc;
};

bool st_elf_debug_link(struct st_elf *elf, struct st_debug_link *link);

/* The checksum that a debug link states, of a whole file. */
bool st_debug_link_crc(const struct st_file *file, uint32_t *crc, struct st_error *err);

/* .gnu_debugaltlink, or .debug_sup (DWARF 5, 7.3.6). The path belongs to the ELF file. */
struct st_supplement_link {
    const char *path;
    struct st_build_id id; /* the build id or the checksum; .debug_sup may have none */
    bool is_own;           /* the file is itself the supplement */
};

bool st_elf_supplement_link(struct st_elf *elf, struct st_supplement_link *link);

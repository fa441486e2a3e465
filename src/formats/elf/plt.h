/*
 * The stubs by which a program calls into other files, and whom each one calls.
 *
 * Linkers order and size stubs as they like, so each is decoded: its jump reads a slot of the
 * global offset table, and the relocation of that slot names the target.
 */
#pragma once

#include "formats/elf/symbols.h"

struct st_stub {
    uint64_t elf_addr;
    uint64_t slot;
    uint32_t size;
    struct st_slice target; /* it belongs to an ELF file; empty if it is not known */
};

typedef ST_VEC(struct st_stub) st_stubs;

/*
 * Appends the stubs, if we can decode the machine's. One that calls the file's own indirect
 * function is named from `own`, which may be empty. False when memory is out.
 */
bool st_elf_find_stubs(struct st_elf *elf, const struct st_elf_symbols *own, st_stubs *stubs);

bool st_elf_is_in_plt(const struct st_elf *elf, uint64_t elf_addr);

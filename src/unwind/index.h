/* Finding the FDE of an address: by the linker's table in .eh_frame_hdr, or by one that we make. */
#pragma once

#include "module/module.h"
#include "unwind/cfi.h"

enum st_cfi_kind {
    ST_EH_FRAME,
    ST_DEBUG_FRAME,
    ST_CFI_KINDS,
};

/* It lives in the module's arena. */
struct st_cfi_index {
    struct st_cfi_section section;
    uint32_t count; /* 0 if the module has no such section */

    /* The linker's: pairs of a function's and its FDE's distance from table_base. Or NULL. */
    const uint8_t *table;
    uint64_t table_base;

    /* Else ours: st_sort_items of a function's code offset and its FDE's offset. */
    const uint64_t *items;
    const struct st_layout *layout;

    _Atomic(const struct st_row *) *rows; /* per FDE, for unwind/table.c */
};

/* The module must be an ELF file. */
const struct st_cfi_index *st_cfi_index_make(struct st_module *module, enum st_cfi_kind kind);

/* Finds the last FDE that starts at or below elf_addr: its number, and its offset. */
bool st_cfi_index_find(const struct st_cfi_index *index, uint64_t elf_addr, uint32_t *number,
                       uint64_t *offset);

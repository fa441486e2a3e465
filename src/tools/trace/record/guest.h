/* What a program's ELF file says about how QEMU must run it. */
#pragma once

#include "base/error.h"

#define ST_GUEST_RAM 0x80000000 /* on QEMU's virt and spike machines */

struct st_guest_program {
    unsigned xlen;
    uint64_t entry;
    uint64_t load_addr; /* of its first segment, if it is not position-independent */
    bool is_bare;       /* it looks made for a machine, and not for Linux */
    bool has_tohost;    /* it talks to its host as the RISC-V test suites do */
    bool is_dynamic;
};

/* Errors name the file. */
bool st_guest_inspect(const char *path, struct st_guest_program *guest, struct st_error *err);

/* Where a file's first segment is, if its byte at `file_offset` is at `pc`. */
bool st_guest_load_address(const char *path, uint64_t pc, uint64_t file_offset,
                           uint64_t *load_addr);

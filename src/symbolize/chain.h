/* What the tables know of each frame of an inline chain besides that which a result holds. */
#pragma once

#include "symbolize/site.h"

struct st_chain {
    struct st_resolver resolver;
    uint32_t scope;
    uint32_t file;
};

/* The paths are parts of texts of base/text.h. What is unknown is empty or 0. */
struct st_chain_link {
    struct st_slice file;
    const char *start_path;     /* where the function is declared */
    struct st_slice start_file; /* a part of that */
    uint32_t start_line;
    bool has_entry; /* its code is in one piece, which starts at entry_elf_addr */
    uint64_t entry_elf_addr;
};

/* Begins at the innermost frame of an address that has been looked up. `module` may be NULL. */
struct st_chain st_chain_at(struct st_module *module, uint64_t elf_addr);

/* Describes a frame, and moves on to its caller. `relative` leaves the compilation's folder out. */
struct st_chain_link st_chain_next(struct st_chain *chain, bool relative);

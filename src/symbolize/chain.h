/* What the tables know of each frame of an inline chain besides that which a result holds. */
#pragma once

#include "module/inline_scope.h"

struct st_chain {
    struct st_resolver resolver;
    uint32_t scope;
    uint32_t file;
};

/* What is unknown is NULL, empty or 0. */
struct st_chain_link {
    const struct st_text *start_file; /* where the function is declared */
    uint32_t start_line;
    bool has_entry; /* its code is in one piece, which starts at entry_elf_addr */
    uint64_t entry_elf_addr;

    /* On request: the frame's path and the one above, without the compilation's folder. */
    struct st_slice relative_file;
    struct st_slice relative_start_file;
};

/* Begins at the innermost frame of an address that has been looked up. `module` may be NULL. */
struct st_chain st_chain_at(struct st_module *module, uint64_t elf_addr);

/* Describes a frame, and moves on to its caller. */
struct st_chain_link st_chain_next(struct st_chain *chain, bool relative);

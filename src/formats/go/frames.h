/* What Go's table says about a function's frame. */
#pragma once

#include "formats/go/pclntab.h"

/* A frame at one instruction. */
struct st_go_frame {
    struct st_slice name;
    uint64_t function;  /* its ELF address */
    int32_t sp_delta;   /* how far the function has moved the stack pointer down */
    bool is_fresh;      /* the instruction before was the first to move it */
    bool ends_function; /* the address is its last byte */
    bool is_top_frame;  /* Go's traceback ends here. Before Go 1.17, neither flag is ever set. */
    bool writes_sp;     /* in a way that `sp_delta` does not follow */
};

/* False where the table has no frame sizes: in C code, and between functions. */
bool st_go_find_frame(const struct st_pclntab *table, uint64_t elf_addr, struct st_go_frame *frame);

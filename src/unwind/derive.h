/*
 * Private to unwind/: rules for code that has none.
 *
 * musl, much assembly, generated code, and RISC-V code from before GCC 14 have neither unwind
 * tables nor frame pointers. But the code itself says where the caller is. We follow it from the
 * function's entry to the pc, and from the pc to a return. The danger is a call that never returns,
 * after which anything may follow. So a path counts only if the other one agrees with it, or if its
 * calls are seen to return, or if a symbol keeps it inside the function.
 */
#pragma once

#include "unwind/flow.h"

/* A place in code. The addresses are those of the reader. */
struct st_code_query {
    uint64_t pc;
    uint64_t lookup_pc; /* see st_frame_lookup_pc */
    uint8_t mode;       /* see st_registers; no address here has that bit */

    /* From the symbol that holds the lookup pc, if there is one. */
    uint64_t function;
    uint64_t function_size; /* 0 if it has none */
    bool is_fragment;       /* it is jumped to from its function's body, as a cold part is */

    uint64_t entry_point; /* of the file, or 0 */
    bool seeks_entry;     /* where no symbol helps, look for the entry in the code before */
};

/* A thread's outermost frame gets a row whose return address is undefined. */
bool st_derive_row(struct st_code_reader *code, const struct st_code_query *query,
                   struct st_row *row);

/*
 * Private to unwind/: rows for Go's code, from the table that its own traceback uses.
 *
 * Go's .debug_frame is gone from a stripped program. It also knows nothing of the calls that the
 * runtime injects, or of the functions that switch stacks.
 */
#pragma once

#include "formats/go/pclntab.h"
#include "unwind/flow.h"

/* The reader takes ELF addresses. False if the address is in no Go function. */
bool st_go_compile_row(const struct st_pclntab *table, struct st_code_reader *code,
                       uint64_t elf_addr, struct st_row *row);

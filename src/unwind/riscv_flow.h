/*
 * Private to unwind/: rules for RISC-V code that has none.
 *
 * Before release 14, GCC gives C functions on RISC-V neither unwind tables nor frame pointers, so
 * whole distributions lack them. But the code itself says where the caller is. We follow its
 * branches with symbolic values: from the function's start to the pc, or else from the pc to a
 * return. A path counts only if it accounts for the return address.
 */
#pragma once

#include "unwind/arch.h"

bool st_riscv_derive_row(const struct st_code_query *query, unsigned xlen, struct st_row *row);

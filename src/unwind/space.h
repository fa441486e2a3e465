/* An address space as the code of a walk. */
#pragma once

#include "symbolize/address_space.h"
#include "unwind/unwind.h"

/*
 * For st_unwind_target.find_code, with a struct st_address_space as its context. Where a file's
 * mapping has no permissions, they count as unknown, and the file tells what is code.
 */
bool st_space_find_code(void *context, uint64_t runtime_addr, struct st_code_range *range);

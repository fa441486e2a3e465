/* Where embassy keeps its tasks, for a target whose memory is too slow to search. */
#pragma once

#include "rust/values.h"

/*
 * Appends the memory that has the type words of all of a module's tasks; see task.h. False if the
 * module has no task pools.
 */
bool st_embassy_list_pools(const struct st_memory *memory, const struct st_rust_module *module,
                           st_address_ranges *out);

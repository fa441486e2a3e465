/* Private to functions.c: what the symbol table says of functions that share their code. */
#pragma once

#include "rust/functions.h"

/*
 * Sets `is_shared` and `has_nameless_twin`. `polls` has the number + 1 of each poll function by its
 * symbol. `folded_into` gets, per function, the number + 1 of the one whose code it has.
 */
void st_find_aliases(struct st_functions *functions, const struct st_dict *polls,
                     uint32_t *folded_into);

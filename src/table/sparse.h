/*
 * A table for a few bytes of a unit, its spots. Most of a whole table's cost is in the scopes that
 * nobody asks for. At a spot it says what the whole table would; elsewhere it has scope 0.
 */
#pragma once

#include "table/builder.h"

/* The offsets are the payloads of base/sort.h items. The draft ignores ranges that hold none. */
void st_sparse_set(struct st_builder *draft, const uint64_t *items, size_t count);

/*
 * Cuts a flattened draft down to its spots. False if one of them needs the whole unit to be told
 * rightly: the draft then has no spots, and its scopes must be collected again. Either way, it must
 * be flattened again.
 */
bool st_sparse_narrow(struct st_builder *draft);

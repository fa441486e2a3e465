/*
 * A sparse table is for a few bytes of a unit: the points that a batch asks for. Most of a whole
 * table's cost is in the scopes that nobody asks for. At a point it says what the whole table
 * would; elsewhere it has scope 0.
 */
#pragma once

#include "table/builder.h"

/* The offsets are the payloads of base/sort.h items. The builder ignores ranges that hold none. */
void st_sparse_set(struct st_builder *builder, const uint64_t *items, size_t count);

/*
 * Cuts a flattened builder down to its points. False if one of them needs the whole unit to be told
 * rightly: the builder then has no points, and its scopes must be collected again. Either way, it
 * must be flattened again.
 */
bool st_sparse_narrow(struct st_builder *builder);

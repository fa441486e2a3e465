/*
 * The file form of the lookup structures. See docs/symbolize/index.md.
 *
 * What a `take` function gives points into the cursor's bytes. Those must be a private, writable,
 * 8-aligned copy of a buffer that the `put` functions filled from its start. A structure that is
 * taken without failing the cursor is safe to search.
 */
#pragma once

#include "base/buffer.h"
#include "table/address_index.h"
#include "table/packed.h"

/* As st_read_uleb reads it. */
void st_store_put_number(struct st_buffer *out, uint64_t value);

void st_store_put_packed(struct st_buffer *out, const struct st_packed *table, size_t columns);

/* Packs `count` records of `columns` values each. */
void st_store_put_values(struct st_buffer *out, const uint64_t *values, size_t count,
                         size_t columns);

/* The table is empty on failure. Its count is at most the number of bytes that were left. */
void st_store_take_packed(struct st_cursor *in, struct st_packed *table, size_t columns);

void st_store_put_address_index(struct st_buffer *out, const struct st_address_index *index,
                                uint32_t limit);
void st_store_take_address_index(struct st_cursor *in, struct st_address_index *index,
                                 uint32_t limit);

/* Whether every value in a column is below `limit`. */
bool st_store_all_below(const struct st_packed *table, unsigned column, uint64_t limit);

ST_INLINE uint64_t st_store_value(const struct st_packed *table, uint32_t index, unsigned column)
{
    return st_packed_get(table, st_packed_record(table, index), column);
}

/* A table of unsigned numbers in which each column has just the bits that its values need. */
#pragma once

#include "base/arena.h"
#include "base/bytes.h"

#define ST_PACKED_MAX_COLUMNS 7
#define ST_PACKED_MAX_WIDTH 56 /* so that one load holds a value wherever it starts */
#define ST_PACKED_PADDING 8    /* readable bytes after the last record */

struct st_packed {
    const uint8_t *bytes; /* little-endian records, a whole number of bytes each */
    uint32_t count;
    uint32_t stride;
    uint16_t first_bit[ST_PACKED_MAX_COLUMNS + 1]; /* a column ends where the next begins */
};

/* Sets the widths and the stride. `bits_used` is, per column, the OR of its values. */
void st_packed_shape(struct st_packed *table, const uint64_t *bits_used, size_t columns);

/* Writes one record, and may write zeros to the ST_PACKED_PADDING bytes after it. */
void st_packed_put(const struct st_packed *table, uint8_t *record, const uint64_t *values,
                   size_t columns);

/* Packs `count` records of `columns` values each into the arena. False when memory is out. */
bool st_packed_build(struct st_packed *table, const uint64_t *values, size_t count, size_t columns,
                     struct st_arena *arena);

ST_INLINE const uint8_t *st_packed_record(const struct st_packed *table, uint32_t index)
{
    return table->bytes + (size_t)index * table->stride;
}

ST_INLINE uint64_t st_packed_get(const struct st_packed *table, const uint8_t *record,
                                 unsigned column)
{
    unsigned first = table->first_bit[column];
    unsigned width = table->first_bit[column + 1] - first;
    return (st_load64(record + first / 8, false) >> (first % 8)) & ((1ULL << width) - 1);
}

/* Where a column of at most 32 bits is, worked out ahead for the hottest loops. */
struct st_packed_field {
    uint8_t byte;
    uint8_t shift;
    uint32_t mask;
};

ST_INLINE struct st_packed_field st_packed_field_of(const struct st_packed *table, unsigned column)
{
    unsigned first = table->first_bit[column];
    uint64_t mask = (1ULL << (table->first_bit[column + 1] - first)) - 1;
    return (struct st_packed_field){(uint8_t)(first / 8), first % 8, (uint32_t)mask};
}

ST_INLINE uint32_t st_packed_field_get(const struct st_packed_field *field, const uint8_t *record)
{
    return (uint32_t)(st_load64(record + field->byte, false) >> field->shift) & field->mask;
}

/* One value of one record; 0 if there is no such record. */
ST_INLINE uint64_t st_packed_value(const struct st_packed *table, uint64_t index, unsigned column)
{
    return index < table->count
               ? st_packed_get(table, st_packed_record(table, (uint32_t)index), column)
               : 0;
}

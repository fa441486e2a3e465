#include "table/packed.h"

void st_packed_shape(struct st_packed *table, const uint64_t *bits_used, size_t columns)
{
    unsigned bit = 0;
    for (size_t column = 0; column <= ST_PACKED_MAX_COLUMNS; column++) {
        table->first_bit[column] = (uint16_t)bit;
        if (column < columns) {
            bit += (unsigned)st_min(st_bit_width(bits_used[column]), ST_PACKED_MAX_WIDTH);
        }
    }
    table->stride = (bit + 7) / 8;
}

void st_packed_put(const struct st_packed *table, uint8_t *record, const uint64_t *values,
                   size_t columns)
{
    uint64_t pending = 0; /* the bits of the byte that is not yet full */
    for (size_t column = 0; column < columns; column++) {
        unsigned first = table->first_bit[column];
        unsigned end = table->first_bit[column + 1];
        pending |= (values[column] & ((1ULL << ST_PACKED_MAX_WIDTH) - 1)) << (first % 8);
        st_store64_le(record + first / 8, pending);
        pending >>= 8 * (end / 8 - first / 8);
    }
}

bool st_packed_build(struct st_packed *table, const uint64_t *values, size_t count, size_t columns,
                     struct st_arena *arena)
{
    uint64_t bits_used[ST_PACKED_MAX_COLUMNS] = {0};
    for (size_t i = 0; i < count; i++) {
        for (size_t column = 0; column < columns; column++) {
            bits_used[column] |= values[i * columns + column];
        }
    }
    st_packed_shape(table, bits_used, columns);

    uint8_t *bytes = st_arena_alloc(arena, count * table->stride + ST_PACKED_PADDING);
    if (!bytes) {
        return false;
    }
    for (size_t i = 0; i < count; i++) {
        st_packed_put(table, bytes + i * table->stride, values + i * columns, columns);
    }
    table->bytes = bytes;
    table->count = (uint32_t)count;
    return true;
}

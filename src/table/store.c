#include "table/store.h"

void st_store_put_number(struct st_buffer *out, uint64_t value)
{
    for (; value >= 0x80; value >>= 7) {
        st_put_char(out, (char)(value | 0x80));
    }
    st_put_char(out, (char)value);
}

/* Even a record of no bits takes a byte in a file, so that a file's size bounds its counts. */
static size_t stored_size(const struct st_packed *table)
{
    return (size_t)table->count * st_max(table->stride, 1);
}

/* Writes the shape, and returns zeroed room for the records; or NULL. */
static uint8_t *put_shape(struct st_buffer *out, const struct st_packed *table, size_t columns)
{
    st_store_put_number(out, table->count);
    for (size_t column = 0; column < columns; column++) {
        st_put_char(out, (char)(table->first_bit[column + 1] - table->first_bit[column]));
    }

    size_t size = stored_size(table);
    char *room = st_buffer_room(out, size + ST_PACKED_PADDING);
    if (room) {
        memset(room, 0, size);
        st_buffer_keep(out, room + size);
    }
    return (uint8_t *)room;
}

void st_store_put_packed(struct st_buffer *out, const struct st_packed *table, size_t columns)
{
    uint8_t *records = put_shape(out, table, columns);
    if (records) {
        memcpy(records, table->bytes, (size_t)table->count * table->stride);
    }
}

void st_store_put_values(struct st_buffer *out, const uint64_t *values, size_t count,
                         size_t columns)
{
    struct st_packed table = {.count = (uint32_t)count};
    uint64_t bits_used[ST_PACKED_MAX_COLUMNS] = {0};
    for (size_t i = 0; i < count * columns; i += columns) {
        for (size_t column = 0; column < columns; column++) {
            bits_used[column] |= values[i + column];
        }
    }
    st_packed_shape(&table, bits_used, columns);

    uint8_t *records = put_shape(out, &table, columns);
    for (size_t i = 0; records && i < count; i++) {
        st_packed_put(&table, records + i * table.stride, values + i * columns, columns);
    }
}

void st_store_take_packed(struct st_cursor *in, struct st_packed *table, size_t columns)
{
    uint64_t count = st_read_uleb(in);
    uint64_t bits_used[ST_PACKED_MAX_COLUMNS] = {0};
    bool is_sound = count <= UINT32_MAX;
    for (size_t column = 0; column < columns; column++) {
        uint8_t width = st_read_u8(in);
        is_sound &= width <= ST_PACKED_MAX_WIDTH;
        bits_used[column] = is_sound ? (1ULL << width) - 1 : 0;
    }
    st_packed_shape(table, bits_used, columns);
    table->count = (uint32_t)count;
    table->bytes = in->at;

    if (!is_sound || !st_skip(in, stored_size(table)) || in->failed) {
        st_cursor_fail(in);
        table->count = 0;
    }
}

void st_store_put_address_index(struct st_buffer *out, const struct st_address_index *index,
                                uint32_t limit)
{
    size_t buckets = st_address_index_directory_size(limit, index->shift);
    st_put_char(out, (char)index->shift);
    st_put_repeated(out, '\0', -out->bytes.count % sizeof(uint32_t));
    char *at = st_buffer_room(out, buckets * sizeof(uint32_t) + index->count * sizeof(uint16_t));
    if (!at) {
        return;
    }

    for (size_t i = 0; i < buckets; i++) {
        at = mempcpy(at, &(uint32_t){htole32(index->directory[i])}, sizeof(uint32_t));
    }
    for (size_t i = 0; i < index->count; i++) {
        at = mempcpy(at, &(uint16_t){htole16(index->lows[i])}, sizeof(uint16_t));
    }
    st_buffer_keep(out, at);
}

/* A search stays among the starts if the directory ascends and the first start is 0. */
void st_store_take_address_index(struct st_cursor *in, struct st_address_index *index,
                                 uint32_t limit)
{
    uint32_t shift = st_read_u8(in);
    *index = (struct st_address_index){0};
    if (shift > ST_ADDRESS_INDEX_MAX_SHIFT) {
        st_cursor_fail(in);
        return;
    }

    size_t buckets = st_address_index_directory_size(limit, shift);
    st_skip(in, -(uintptr_t)in->at % sizeof(uint32_t));
    uint32_t *directory = (uint32_t *)st_read_block(in, buckets * sizeof(uint32_t)).at;
    uint32_t count = 0;
    bool ascends = true;
    for (size_t i = 0; !in->failed && i < buckets; i++) {
        directory[i] = le32toh(directory[i]);
        ascends &= directory[i] >= count;
        count = directory[i];
    }

    uint16_t *lows = (uint16_t *)st_read_block(in, (uint64_t)count * sizeof(uint16_t)).at;
    if (in->failed || !ascends || directory[0] != 0 || directory[1] == 0 || lows[0] != 0) {
        st_cursor_fail(in);
        return;
    }
    for (size_t i = 0; __BYTE_ORDER == __BIG_ENDIAN && i < count; i++) {
        lows[i] = le16toh(lows[i]);
    }
    *index = (struct st_address_index){directory, lows, count, shift};
}

bool st_store_all_below(const struct st_packed *table, unsigned column, uint64_t limit)
{
    struct st_packed local = *table; /* so that the shape stays in registers */
    uint64_t greatest = 0;
    for (uint32_t i = 0; i < local.count; i++) {
        greatest = st_max(greatest, st_store_value(&local, i, column));
    }
    return greatest < limit || local.count == 0;
}

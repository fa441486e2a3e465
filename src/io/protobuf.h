/* The wire format of Protocol Buffers. */
#pragma once

#include "base/buffer.h"

#define ST_VARINT_MAX 10

enum st_wire_type {
    ST_WIRE_VARINT = 0,
    ST_WIRE_FIXED64 = 1,
    ST_WIRE_BYTES = 2,
    ST_WIRE_FIXED32 = 5,
};

struct st_wire_field {
    uint64_t number;
    enum st_wire_type type;
    uint64_t value;         /* 0 for bytes */
    struct st_cursor bytes; /* empty for a number */
};

/* Reads a message's next field. False at its end, and at one that is not whole. */
ST_INLINE bool st_read_field(struct st_cursor *in, struct st_wire_field *field)
{
    if (st_cursor_left(in) == 0) {
        return false;
    }
    uint64_t tag = st_read_uleb(in);
    *field = (struct st_wire_field){.number = tag >> 3, .type = tag & 7};
    if (field->type == ST_WIRE_VARINT) {
        field->value = st_read_uleb(in);
    } else if (field->type == ST_WIRE_BYTES) {
        field->bytes = st_read_block(in, st_read_uleb(in));
    } else if (field->type == ST_WIRE_FIXED64 || field->type == ST_WIRE_FIXED32) {
        field->value = st_read_sized(in, field->type == ST_WIRE_FIXED64 ? 8 : 4);
    } else {
        st_cursor_fail(in);
    }
    return !in->failed && field->number != 0;
}

ST_INLINE void st_put_varint(struct st_buffer *out, uint64_t value)
{
    char *at = st_buffer_room(out, ST_VARINT_MAX);
    if (ST_LIKELY(at)) {
        for (; value >= 0x80; value >>= 7) {
            *at++ = (char)(value | 0x80);
        }
        *at++ = (char)value;
        st_buffer_keep(out, at);
    }
}

/* An integer or a boolean. Zero is every field's default, and is left out. */
ST_INLINE void st_put_number_field(struct st_buffer *out, unsigned field, uint64_t value)
{
    if (value) {
        st_put_varint(out, field << 3 | ST_WIRE_VARINT);
        st_put_varint(out, value);
    }
}

ST_INLINE void st_put_bytes_field(struct st_buffer *out, unsigned field, struct st_slice bytes)
{
    st_put_varint(out, field << 3 | ST_WIRE_BYTES);
    st_put_varint(out, bytes.length);
    if (bytes.text) {
        st_put_bytes(out, bytes.text, bytes.length);
    }
}

/* Moves a message or a packed list from `inner`, which is then empty. A failure moves with it. */
ST_INLINE void st_put_nested_field(struct st_buffer *out, unsigned field, struct st_buffer *inner)
{
    st_put_bytes_field(out, field, st_buffer_slice(inner));
    out->failed |= inner->failed;
    st_buffer_clear(inner);
}

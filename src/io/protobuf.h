/* Writing the wire format of Protocol Buffers. */
#pragma once

#include "base/buffer.h"

#define ST_VARINT_MAX 10

enum st_wire_type {
    ST_WIRE_VARINT = 0,
    ST_WIRE_BYTES = 2
};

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

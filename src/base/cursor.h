/*
 * The bounds-checked reader of untrusted bytes.
 *
 * A read past the end returns zero and sets `failed`, which sticks: a parser reads a whole record
 * and checks once. ST_SLACK bytes past `end` must be readable.
 */
#pragma once

#include "base/bytes.h"

struct st_cursor {
    const uint8_t *at;
    const uint8_t *end;
    bool big_endian;
    bool failed;
};

ST_INLINE struct st_cursor st_cursor_over(const void *bytes, size_t size, bool big_endian)
{
    const uint8_t *start = bytes;
    return (struct st_cursor){.at = start, .end = start + size, .big_endian = big_endian};
}

ST_INLINE size_t st_cursor_left(const struct st_cursor *in)
{
    return (size_t)(in->end - in->at);
}

ST_INLINE void st_cursor_fail(struct st_cursor *in)
{
    in->at = in->end;
    in->failed = true;
}

/* Moves past `size` bytes. Returns whether they were there. */
ST_INLINE bool st_skip(struct st_cursor *in, uint64_t size)
{
    if (ST_UNLIKELY(size > st_cursor_left(in))) {
        st_cursor_fail(in);
        return false;
    }
    in->at += size;
    return true;
}

/* Splits the next `size` bytes off as a cursor of their own. */
ST_INLINE struct st_cursor st_read_block(struct st_cursor *in, uint64_t size)
{
    struct st_cursor block = *in;
    block.failed |= !st_skip(in, size);
    block.end = block.failed ? block.at : in->at;
    return block;
}

/* Reads an integer of 1 to 8 bytes. */
ST_INLINE uint64_t st_read_sized(struct st_cursor *in, unsigned size)
{
    const uint8_t *from = in->at;
    return st_skip(in, size) ? st_load_sized(from, size, in->big_endian) : 0;
}

ST_INLINE uint8_t st_read_u8(struct st_cursor *in)
{
    const uint8_t *from = in->at;
    return st_skip(in, 1) ? *from : 0;
}

ST_INLINE uint16_t st_read_u16(struct st_cursor *in)
{
    const uint8_t *from = in->at;
    return st_skip(in, 2) ? st_load16(from, in->big_endian) : 0;
}

ST_INLINE uint32_t st_read_u32(struct st_cursor *in)
{
    const uint8_t *from = in->at;
    return st_skip(in, 4) ? st_load32(from, in->big_endian) : 0;
}

ST_INLINE uint64_t st_read_u64(struct st_cursor *in)
{
    return st_read_sized(in, 8);
}

/* Reads a LEB128 number. Bits past the 64th are dropped; assemblers do pad. */
ST_INLINE uint64_t st_read_leb(struct st_cursor *in, bool is_signed)
{
    uint64_t value = 0;
    unsigned shift = 0;
    uint8_t byte;
    do {
        byte = st_read_u8(in);
        if (ST_LIKELY(shift < 64)) {
            value |= (uint64_t)(byte & 0x7f) << shift;
            shift += 7;
        }
    } while (byte & 0x80);

    if (is_signed && shift < 64) {
        value |= (uint64_t)0 - ((uint64_t)(byte >> 6) << shift);
    }
    return value;
}

ST_INLINE uint64_t st_read_uleb(struct st_cursor *in)
{
    if (ST_LIKELY(in->at < in->end && *in->at < 0x80)) {
        return *in->at++;
    }
    return st_read_leb(in, false);
}

ST_INLINE int64_t st_read_sleb(struct st_cursor *in)
{
    if (ST_LIKELY(in->at < in->end && *in->at < 0x80)) {
        return (*in->at++ ^ 0x40) - 0x40;
    }
    return (int64_t)st_read_leb(in, true);
}

/* Bytes of text that something else owns. They need not end in a NUL. */
struct st_slice {
    const char *text;
    size_t length;
};

ST_INLINE struct st_slice st_slice_of(const char *text)
{
    return (struct st_slice){text, text ? strlen(text) : 0};
}

ST_INLINE bool st_slice_equal(struct st_slice a, struct st_slice b)
{
    return a.length == b.length && (a.length == 0 || memcmp(a.text, b.text, a.length) == 0);
}

ST_INLINE bool st_slice_is(struct st_slice slice, const char *text)
{
    return st_slice_equal(slice, st_slice_of(text));
}

ST_INLINE bool st_slice_starts(struct st_slice slice, const char *prefix)
{
    size_t length = strlen(prefix);
    /* NOLINTNEXTLINE(*.NonNullParamChecker): a slice with no text has no length */
    return slice.length >= length && memcmp(slice.text, prefix, length) == 0;
}

ST_INLINE bool st_slice_ends(struct st_slice slice, const char *suffix)
{
    size_t length = strlen(suffix);
    return slice.length >= length &&
           /* NOLINTNEXTLINE(*.NonNullParamChecker): as above */
           memcmp(slice.text + slice.length - length, suffix, length) == 0;
}

/* Reads a NUL-terminated string. The result is empty on failure. */
ST_INLINE struct st_slice st_read_string(struct st_cursor *in)
{
    const uint8_t *start = in->at;
    const uint8_t *nul = memchr(start, 0, st_cursor_left(in));
    if (ST_UNLIKELY(!nul)) {
        st_cursor_fail(in);
        return (struct st_slice){"", 0};
    }
    in->at = nul + 1;
    return (struct st_slice){(const char *)start, (size_t)(nul - start)};
}

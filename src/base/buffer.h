/*
 * Output that is formatted into memory, without printf, and written in large pieces.
 *
 * Running out of memory sets `failed`, which sticks, so that a writer checks once at the end.
 * A zeroed buffer is empty.
 */
#pragma once

#include "base/cursor.h"
#include "base/error.h"
#include "base/vec.h"

struct st_buffer {
    ST_VEC(char) bytes;
    bool failed;
};

/* Makes room for `size` bytes and ST_SLACK more, and returns where they go; or NULL. */
ST_INLINE char *st_buffer_room(struct st_buffer *out, size_t size)
{
    if (ST_UNLIKELY(!st_vec_reserve(&out->bytes, size))) {
        out->failed = true;
        return NULL;
    }
    return out->bytes.items + out->bytes.count;
}

/* Keeps what was written to the room, up to `end`. */
ST_INLINE void st_buffer_keep(struct st_buffer *out, const char *end)
{
    out->bytes.count = (size_t)(end - out->bytes.items);
}

ST_INLINE void st_put_bytes(struct st_buffer *out, const void *bytes, size_t size)
{
    char *at = st_buffer_room(out, size);
    if (ST_LIKELY(at && size)) {
        memcpy(at, bytes, size);
        out->bytes.count += size;
    }
}

ST_INLINE void st_put(struct st_buffer *out, const char *string)
{
    st_put_bytes(out, string, strlen(string));
}

ST_INLINE void st_put_char(struct st_buffer *out, char character)
{
    st_put_bytes(out, &character, 1);
}

void st_put_repeated(struct st_buffer *out, char character, size_t count);
void st_put_decimal(struct st_buffer *out, uint64_t value);

/* Lower-case digits with no prefix, padded with zeros to `min_digits`, which is 1 to 16. */
void st_put_hex(struct st_buffer *out, uint64_t value, unsigned min_digits);

ST_INLINE void st_put_address(struct st_buffer *out, uint64_t value)
{
    st_put(out, "0x");
    st_put_hex(out, value, 1);
}

/* The ending of a noun that follows this count. */
ST_INLINE const char *st_plural(uint64_t count)
{
    return count == 1 ? "" : "s";
}

/* With commas between thousands. */
void st_put_count(struct st_buffer *out, uint64_t count);

/* Likewise with a noun, which is given in the singular: "1 root", "1,024 roots". */
void st_put_counted(struct st_buffer *out, uint64_t count, const char *noun);

/* For output that is not on a hot path. */
void st_put_format(struct st_buffer *out, const char *format, ...) ST_PRINTF(2);

/* The content as a C string that lasts until the next change, or NULL if the buffer failed. */
const char *st_buffer_string(struct st_buffer *out);

ST_INLINE struct st_slice st_buffer_slice(const struct st_buffer *out)
{
    return (struct st_slice){out->bytes.items, out->bytes.count};
}

ST_INLINE void st_buffer_clear(struct st_buffer *out)
{
    out->bytes.count = 0;
}

/* Writes all of the content and empties the buffer. */
bool st_buffer_flush(struct st_buffer *out, int fd, struct st_error *err);
void st_buffer_free(struct st_buffer *out);

/* Writes the buffer out if it has grown large, so that memory does not follow the output's size. */
ST_INLINE bool st_spill(struct st_buffer *out, int fd, struct st_error *err)
{
    return out->bytes.count < 256 * ST_KIB || st_buffer_flush(out, fd, err);
}

/* Writes all of the bytes, waiting if the descriptor does not block. */
bool st_write_all(int fd, const void *bytes, size_t size, struct st_error *err);

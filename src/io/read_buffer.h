/*
 * A view of a section for bytes that are read once, such as one unit of DWARF.
 *
 * The bytes are read or decompressed into a buffer that is used again and again. It stays in the
 * processor's cache, and a section of any size passes through it in little memory. One
 * belongs to one thread; a zeroed one is empty.
 */
#pragma once

#include "io/lazy_section.h"

struct st_read_buffer {
    const struct st_lazy_section *section;
    uint64_t start; /* the offset of bytes.items[0] */
    st_bytes bytes;
};

/*
 * Sets *out to a cursor over exactly `length` bytes, which lasts until the next call. If they have
 * to be read, the bytes up to `read_ahead_to` are read with them.
 */
bool st_read_buffer_view(struct st_read_buffer *buffer, struct st_lazy_section *section,
                         uint64_t offset, uint64_t length, uint64_t read_ahead_to,
                         struct st_cursor *out, struct st_error *err);

/* The offset just past what the read buffer holds. */
ST_INLINE uint64_t st_read_buffer_end(const struct st_read_buffer *buffer)
{
    return buffer->start + buffer->bytes.count;
}

/* Whether read buffers on this section are cheap only in ascending order. */
bool st_lazy_section_is_streamed(const struct st_lazy_section *section);

/* Drops the content and keeps the buffer. Call it before the section is freed. */
void st_read_buffer_forget(struct st_read_buffer *buffer);
void st_read_buffer_free(struct st_read_buffer *buffer);

#include "io/read_buffer.h"

#include "io/inflate_stream.h"

#define SMALLEST_STREAMED (2 * ST_MIB)
#define LARGEST_READ_AHEAD (8 * ST_MIB)

bool st_lazy_section_is_streamed(const struct st_lazy_section *section)
{
    /* Once something needs the section to stay in memory, streaming would inflate it twice. */
    return section->codec == ST_CODEC_ZLIB && section->size >= SMALLEST_STREAMED &&
           !section->loaded && !section->must_stay;
}

static bool read_streamed(struct st_lazy_section *section, uint64_t offset, uint8_t *to,
                          size_t size, struct st_error *err)
{
    pthread_mutex_lock(&section->lock);
    if (!section->stream) {
        section->stream = st_stream_open(section, err);
    }
    bool ok = section->stream && st_stream_read(section->stream, offset, to, size, err);
    section->must_stay = ok && st_stream_is_wasteful(section->stream);
    pthread_mutex_unlock(&section->lock);
    return ok;
}

/* Makes the read buffer hold [offset, end), keeping what it has of that. */
static bool fill(struct st_read_buffer *buffer, struct st_lazy_section *section, uint64_t offset,
                 uint64_t end, struct st_error *err)
{
    st_bytes *bytes = &buffer->bytes;
    size_t kept = 0;
    if (buffer->section == section && offset - buffer->start < bytes->count) {
        kept = bytes->count - (offset - buffer->start);
        memmove(bytes->items, bytes->items + (offset - buffer->start), kept);
    }
    buffer->section = section;
    buffer->start = offset;
    bytes->count = kept;

    size_t size = end - offset - kept;
    if (end - offset > SIZE_MAX / 2 || !st_vec_reserve(bytes, size)) {
        return st_fail_memory(err);
    }

    uint8_t *to = bytes->items + kept;
    bool ok =
        st_lazy_section_is_compressed(section)
            ? read_streamed(section, offset + kept, to, size, err)
            : st_file_read(section->file, section->file_offset + offset + kept, to, size, err);
    if (!ok) {
        return st_fail_in(err, "%s", section->name);
    }
    bytes->count += size;
    return true;
}

static bool holds(const struct st_read_buffer *buffer, const struct st_lazy_section *section,
                  uint64_t offset, uint64_t length)
{
    return buffer->section == section && buffer->bytes.items && offset >= buffer->start &&
           st_fits(offset - buffer->start, length, buffer->bytes.count);
}

static bool is_viewed_in_place(const struct st_lazy_section *section)
{
    if (st_lazy_section_is_compressed(section)) {
        return !st_lazy_section_is_streamed(section);
    }
    return !section->file || st_file_is_in_memory(section->file);
}

bool st_read_buffer_view(struct st_read_buffer *buffer, struct st_lazy_section *section,
                         uint64_t offset, uint64_t length, uint64_t read_ahead_to,
                         struct st_cursor *out, struct st_error *err)
{
    if (!st_fits(offset, length, section->size)) {
        return st_lazy_section_fail(section, "data", offset, err);
    }

    if (!holds(buffer, section, offset, length)) {
        if (is_viewed_in_place(section)) {
            *out = st_lazy_section_block(section, offset, length);
            return !out->failed || st_lazy_section_fail(section, "data", offset, err);
        }

        uint64_t end = st_min(st_min(read_ahead_to, offset + LARGEST_READ_AHEAD), section->size);
        if (!fill(buffer, section, offset, st_max(end, offset + length), err)) {
            return false;
        }
    }
    const uint8_t *bytes = buffer->bytes.items + (offset - buffer->start);
    *out = st_cursor_over(bytes, length, section->big_endian);
    return true;
}

void st_read_buffer_forget(struct st_read_buffer *buffer)
{
    buffer->section = NULL;
}

void st_read_buffer_free(struct st_read_buffer *buffer)
{
    st_vec_free(&buffer->bytes);
    buffer->section = NULL;
}

#include "io/read_buffer.h"

#include "io/inflate_stream.h"

#define SMALLEST_STREAMED (2 * ST_MIB)
#define LARGEST_READ_AHEAD (8 * ST_MIB)

bool st_lazy_section_is_streamed(const struct st_lazy_section *blob)
{
    /* Once something needs the blob to stay in memory, streaming would inflate it twice. */
    return blob->codec == ST_CODEC_ZLIB && blob->size >= SMALLEST_STREAMED && !blob->image &&
           !blob->must_stay;
}

static bool read_streamed(struct st_lazy_section *blob, uint64_t offset, uint8_t *to, size_t size,
                          struct st_error *err)
{
    pthread_mutex_lock(&blob->lock);
    if (!blob->stream) {
        blob->stream = st_stream_open(blob, err);
    }
    bool ok = blob->stream && st_stream_read(blob->stream, offset, to, size, err);
    blob->must_stay = ok && st_stream_is_wasteful(blob->stream);
    pthread_mutex_unlock(&blob->lock);
    return ok;
}

/* Makes the window hold [offset, end), keeping what it has of that. */
static bool fill(struct st_read_buffer *window, struct st_lazy_section *blob, uint64_t offset,
                 uint64_t end, struct st_error *err)
{
    st_bytes *buffer = &window->buffer;
    size_t kept = 0;
    if (window->blob == blob && offset - window->start < buffer->count) {
        kept = buffer->count - (offset - window->start);
        memmove(buffer->items, buffer->items + (offset - window->start), kept);
    }
    window->blob = blob;
    window->start = offset;
    buffer->count = kept;

    size_t size = end - offset - kept;
    if (end - offset > SIZE_MAX / 2 || !st_vec_reserve(buffer, size)) {
        return st_fail_memory(err);
    }

    uint8_t *to = buffer->items + kept;
    bool ok = st_lazy_section_is_compressed(blob)
                  ? read_streamed(blob, offset + kept, to, size, err)
                  : st_file_read(blob->file, blob->file_offset + offset + kept, to, size, err);
    if (!ok) {
        return st_fail_in(err, "%s", blob->name);
    }
    buffer->count += size;
    return true;
}

static bool holds(const struct st_read_buffer *window, const struct st_lazy_section *blob,
                  uint64_t offset, uint64_t length)
{
    return window->blob == blob && window->buffer.items && offset >= window->start &&
           st_fits(offset - window->start, length, window->buffer.count);
}

static bool is_viewed_in_place(const struct st_lazy_section *blob)
{
    if (st_lazy_section_is_compressed(blob)) {
        return !st_lazy_section_is_streamed(blob);
    }
    return !blob->file || st_file_is_in_memory(blob->file);
}

bool st_read_buffer_view(struct st_read_buffer *window, struct st_lazy_section *blob,
                         uint64_t offset, uint64_t length, uint64_t read_ahead_to,
                         struct st_cursor *out, struct st_error *err)
{
    if (!st_fits(offset, length, blob->size)) {
        return st_lazy_section_fail(blob, "data", offset, err);
    }

    if (!holds(window, blob, offset, length)) {
        if (is_viewed_in_place(blob)) {
            *out = st_lazy_section_block(blob, offset, length);
            return !out->failed || st_lazy_section_fail(blob, "data", offset, err);
        }

        uint64_t end = st_min(st_min(read_ahead_to, offset + LARGEST_READ_AHEAD), blob->size);
        if (!fill(window, blob, offset, st_max(end, offset + length), err)) {
            return false;
        }
    }
    const uint8_t *bytes = window->buffer.items + (offset - window->start);
    *out = st_cursor_over(bytes, length, blob->big_endian);
    return true;
}

void st_read_buffer_forget(struct st_read_buffer *window)
{
    window->blob = NULL;
}

void st_read_buffer_free(struct st_read_buffer *window)
{
    st_vec_free(&window->buffer);
    window->blob = NULL;
}

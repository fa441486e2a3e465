#include "io/inflate_stream.h"

#define MARK_INTERVAL (2 * ST_MIB) /* a mark takes 85 KiB */
#define SKIP_STEP (256 * ST_KIB)

struct st_stream {
    const struct st_lazy_section *section;
    struct st_decoder *decoder;
    uint64_t position;    /* UINT64_MAX after a failure */
    ST_VEC(void *) marks; /* marks[i] is at i * MARK_INTERVAL */
    uint64_t wasted;      /* bytes inflated again only to be skipped */
    uint64_t furthest;
    uint64_t damaged_at; /* no read gets past here */
    struct st_error damage;
    uint8_t skipped[SKIP_STEP];
};

struct st_stream *st_stream_open(const struct st_lazy_section *section, struct st_error *err)
{
    struct st_stream *stream = malloc(sizeof *stream);
    if (!stream) {
        st_fail_memory(err);
        return NULL;
    }

    memset(stream, 0, offsetof(struct st_stream, skipped));
    stream->section = section;
    stream->damaged_at = UINT64_MAX;
    stream->decoder = st_decoder_open(section->codec, section->file, section->file_offset,
                                      section->stored_size, err);
    if (!stream->decoder) {
        free(stream);
        return NULL;
    }
    return stream;
}

void st_stream_close(struct st_stream *stream)
{
    if (stream) {
        st_decoder_close(stream->decoder);
        st_vec_free(&stream->marks);
        free(stream);
    }
}

static bool leave_mark(struct st_stream *stream, struct st_error *err)
{
    void *mark = st_arena_alloc(stream->section->arena, st_decoder_mark_size());
    if (!mark || !st_vec_push(&stream->marks, mark)) {
        return st_fail_memory(err);
    }
    st_decoder_mark(stream->decoder, mark);
    return true;
}

static bool read_on(struct st_stream *stream, uint8_t *to, size_t size, struct st_error *err)
{
    while (size > 0) {
        if (stream->position == stream->marks.count * MARK_INTERVAL && !leave_mark(stream, err)) {
            return false;
        }

        size_t step = st_min(size, MARK_INTERVAL - stream->position % MARK_INTERVAL);
        if (!st_lazy_section_decode(stream->section, stream->decoder, stream->position, to, step,
                                    err)) {
            stream->damaged_at = stream->position + step - 1;
            stream->damage = *err;
            stream->position = UINT64_MAX;
            return false;
        }
        stream->position += step;
        to += step;
        size -= step;
    }
    return true;
}

static void resume_near(struct st_stream *stream, uint64_t offset)
{
    if (stream->marks.count == 0) {
        return;
    }
    uint64_t nearest = st_min(offset / MARK_INTERVAL, stream->marks.count - 1);
    if (offset < stream->position || nearest * MARK_INTERVAL > stream->position) {
        st_decoder_resume(stream->decoder, stream->marks.items[nearest]);
        stream->position = nearest * MARK_INTERVAL;
    }
}

bool st_stream_read(struct st_stream *stream, uint64_t offset, uint8_t *to, size_t size,
                    struct st_error *err)
{
    if (offset + size > stream->damaged_at) {
        *err = stream->damage;
        return false;
    }

    resume_near(stream, offset);
    stream->wasted += st_min(offset, stream->furthest) - st_min(stream->position, stream->furthest);
    stream->furthest = st_max(stream->furthest, offset + size);
    while (stream->position < offset) {
        if (!read_on(stream, stream->skipped, st_min(offset - stream->position, SKIP_STEP), err)) {
            return false;
        }
    }
    return read_on(stream, to, size, err);
}

bool st_stream_is_wasteful(const struct st_stream *stream)
{
    return stream->wasted > stream->section->size;
}

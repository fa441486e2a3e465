#include "io/lazy_section.h"

#include <inttypes.h>

#include "io/inflate_stream.h"

#define CHUNK (16 * ST_KIB)
#define DECODE_STEP (128 * ST_KIB)
#define FIRST_STRING_GUESS 256

/* What empty and failed cursors point at. */
static const uint8_t nothing[ST_SLACK];

void st_lazy_section_init(struct st_lazy_section *blob, const char *name,
                          const struct st_lazy_section_origin *origin, struct st_arena *arena)
{
    *blob = (struct st_lazy_section){
        .name = name,
        .size = origin->size,
        .big_endian = origin->big_endian,
        .file = origin->file,
        .file_offset = origin->offset,
        .stored_size = origin->stored_size,
        .codec = origin->codec,
        .arena = arena,
    };
    pthread_mutex_init(&blob->lock, NULL);

    if (blob->size == 0) {
        blob->image = (uint8_t *)nothing;
    } else if (blob->codec == ST_CODEC_NONE && blob->file->bytes) {
        blob->image = (uint8_t *)blob->file->bytes + blob->file_offset;
        blob->ready = blob->size;
    }
}

void st_lazy_section_wrap(struct st_lazy_section *blob, const char *name, const void *bytes,
                          size_t size)
{
    st_lazy_section_init(blob, name, &(struct st_lazy_section_origin){0}, NULL);
    if (size > 0) {
        blob->image = (uint8_t *)bytes;
        blob->ready = blob->size = size;
    }
}

void st_lazy_section_free(struct st_lazy_section *blob)
{
    st_decoder_close(blob->decoder);
    st_stream_close(blob->stream);
    pthread_mutex_destroy(&blob->lock);
}

bool st_lazy_section_decode(const struct st_lazy_section *blob, struct st_decoder *decoder,
                            uint64_t position, uint8_t *to, size_t size, struct st_error *err)
{
    size_t produced = 0;
    if (!st_decoder_read(decoder, to, size, &produced, err)) {
        return false;
    }
    if (produced < size) {
        return st_fail(err, "it holds %" PRIu64 " bytes, not the %" PRIu64 " that it claims",
                       position + produced, blob->size);
    }

    if (position + size < blob->size) {
        return true;
    }

    /* Reading on at the end makes the decoder verify its checksum. */
    uint8_t extra;
    return st_decoder_read(decoder, &extra, 1, &produced, err) &&
           (produced == 0 ||
            st_fail(err, "it holds more than the %" PRIu64 " bytes that it claims", blob->size));
}

static bool decode_up_to(struct st_lazy_section *blob, uint64_t end, struct st_error *err)
{
    uint64_t ready = blob->ready;
    if (end <= ready) {
        return true;
    }
    if (!blob->image) {
        blob->image = st_arena_alloc(blob->arena, blob->size);
    }
    if (!blob->image) {
        return st_fail_memory(err);
    }
    if (!blob->decoder) {
        blob->decoder =
            st_decoder_open(blob->codec, blob->file, blob->file_offset, blob->stored_size, err);
    }

    end = st_min(st_align_up(end, DECODE_STEP), blob->size);
    if (!blob->decoder || !st_lazy_section_decode(blob, blob->decoder, ready, blob->image + ready,
                                                  end - ready, err)) {
        return false;
    }
    if (end == blob->size) {
        st_decoder_close(blob->decoder);
        blob->decoder = NULL;
    }
    atomic_store_explicit(&blob->ready, end, memory_order_release);
    return true;
}

/* The first chunk from `first` to `last` that is in the given state, or last + 1. */
static uint64_t find_chunk(const atomic_bool *chunks, uint64_t first, uint64_t last, bool loaded)
{
    while (first <= last && atomic_load_explicit(&chunks[first], memory_order_acquire) != loaded) {
        first++;
    }
    return first;
}

static bool read_chunks(struct st_lazy_section *blob, uint64_t offset, uint64_t end,
                        struct st_error *err)
{
    if (!blob->chunks) {
        blob->image = st_arena_reserve(blob->arena, blob->size);
        if (blob->image) {
            blob->chunks = st_arena_new(blob->arena, atomic_bool, blob->size / CHUNK + 1);
        }
        if (!blob->chunks) {
            return st_fail_memory(err);
        }
    }

    atomic_bool *chunks = blob->chunks;
    uint64_t last = (end - 1) / CHUNK;
    uint64_t missing = find_chunk(chunks, offset / CHUNK, last, false);
    while (missing <= last) {
        uint64_t present = find_chunk(chunks, missing, last, true);
        uint64_t from = missing * CHUNK;
        uint64_t size = st_min(present * CHUNK, blob->size) - from;
        if (!st_file_read(blob->file, blob->file_offset + from, blob->image + from, size, err)) {
            return false;
        }
        for (; missing < present; missing++) {
            atomic_store_explicit(&chunks[missing], true, memory_order_release);
        }
        missing = find_chunk(chunks, present, last, false);
    }
    return true;
}

/* Makes [offset, end) readable, or keeps the reason why not. */
static bool fetch(struct st_lazy_section *blob, uint64_t offset, uint64_t end)
{
    static const struct st_error out_of_memory = {ENOMEM, "out of memory"};
    const atomic_bool *chunks = blob->chunks;
    uint64_t last = (end - 1) / CHUNK;
    if (end <= blob->ready || (chunks && find_chunk(chunks, offset / CHUNK, last, false) > last)) {
        return true;
    }

    struct st_error err;
    pthread_mutex_lock(&blob->lock);
    bool ok = !blob->error;
    if (ok) {
        ok = st_lazy_section_is_compressed(blob) ? decode_up_to(blob, end, &err)
                                                 : read_chunks(blob, offset, end, &err);
    }
    if (!ok && !blob->error) {
        const struct st_error *kept = st_arena_copy(blob->arena, &err, sizeof err);
        blob->error = kept ? kept : &out_of_memory;
    }
    pthread_mutex_unlock(&blob->lock);
    return ok || (blob->error->code == ENOMEM && st_note_memory_failure());
}

struct st_cursor st_lazy_section_load(struct st_lazy_section *blob, uint64_t offset,
                                      uint64_t length)
{
    struct st_cursor in = st_cursor_over(nothing, 0, blob->big_endian);
    if (offset > blob->size || blob->size == 0) {
        in.failed = offset > blob->size;
        return in;
    }

    /* The slack is loaded too, so that no thread writes where this one may look. */
    uint64_t end = offset + st_min(length, blob->size - offset);
    uint64_t loaded_end = st_min(end + ST_SLACK, blob->size);
    if (!fetch(blob, st_min(offset, blob->size - 1), loaded_end)) {
        in.failed = true;
        return in;
    }
    return st_cursor_over(blob->image + offset, end - offset, blob->big_endian);
}

struct st_slice st_lazy_section_string(struct st_lazy_section *blob, uint64_t offset)
{
    for (uint64_t guess = FIRST_STRING_GUESS;; guess *= 4) {
        struct st_cursor in = st_lazy_section_cursor(blob, offset, guess);
        uint64_t seen = st_cursor_left(&in);
        struct st_slice string = st_read_string(&in);
        if (ST_LIKELY(!in.failed)) {
            return string;
        }
        if (seen < guess || seen == blob->size - offset) {
            return (struct st_slice){0};
        }
    }
}

uint8_t *st_lazy_section_writable(struct st_lazy_section *blob, struct st_error *err)
{
    struct st_cursor in = st_lazy_section_block(blob, 0, blob->size);
    if (in.failed) {
        st_lazy_section_explain(blob, "data", 0, err);
        return NULL;
    }

    if (!st_lazy_section_is_compressed(blob) && !blob->chunks) {
        uint8_t *copy = st_arena_copy(blob->arena, in.at, blob->size);
        if (!copy) {
            st_fail_memory(err);
            return NULL;
        }
        blob->image = copy;
    }
    blob->ready = blob->size;
    blob->file = NULL; /* windows must see the patches, and not the file */
    return blob->image;
}

void st_lazy_section_explain(const struct st_lazy_section *blob, const char *what, uint64_t offset,
                             struct st_error *err)
{
    const struct st_error *cause = blob->error;
    if (cause) {
        st_error_set(err, cause->code, "%s: %s", blob->name, cause->message);
    } else if (blob->size == 0) {
        st_error_set(err, EINVAL, "%s is missing or empty", blob->name);
    } else {
        st_error_set(err, EINVAL, "%s+0x%" PRIx64 ": the %s %s", blob->name, offset, what,
                     offset < blob->size ? "is cut short" : "lies past the end of the section");
    }
}

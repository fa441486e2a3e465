#include "io/lazy_section.h"

#include <inttypes.h>

#include "io/inflate_stream.h"

#define CHUNK (16 * ST_KIB)
#define DECODE_STEP (128 * ST_KIB)
#define FIRST_STRING_GUESS 256

/* What empty and failed cursors point at. */
static const uint8_t nothing[ST_SLACK];

void st_lazy_section_init(struct st_lazy_section *section, const char *name,
                          const struct st_lazy_section_origin *origin, struct st_arena *arena)
{
    *section = (struct st_lazy_section){
        .name = name,
        .size = origin->size,
        .big_endian = origin->big_endian,
        .file = origin->file,
        .file_offset = origin->offset,
        .stored_size = origin->stored_size,
        .codec = origin->codec,
        .arena = arena,
    };
    pthread_mutex_init(&section->lock, NULL);

    if (section->size == 0) {
        section->loaded = (uint8_t *)nothing;
    } else if (section->codec == ST_CODEC_NONE && section->file->bytes) {
        section->loaded = (uint8_t *)section->file->bytes + section->file_offset;
        section->ready = section->size;
    }
}

void st_lazy_section_wrap(struct st_lazy_section *section, const char *name, const void *bytes,
                          size_t size)
{
    st_lazy_section_init(section, name, &(struct st_lazy_section_origin){0}, NULL);
    if (size > 0) {
        section->loaded = (uint8_t *)bytes;
        section->ready = section->size = size;
    }
}

void st_lazy_section_free(struct st_lazy_section *section)
{
    st_decoder_close(section->decoder);
    st_stream_close(section->stream);
    pthread_mutex_destroy(&section->lock);
}

bool st_lazy_section_decode(const struct st_lazy_section *section, struct st_decoder *decoder,
                            uint64_t position, uint8_t *to, size_t size, struct st_error *err)
{
    size_t produced = 0;
    if (!st_decoder_read(decoder, to, size, &produced, err)) {
        return false;
    }
    if (produced < size) {
        return st_fail(err, "it holds %" PRIu64 " bytes, not the %" PRIu64 " that it claims",
                       position + produced, section->size);
    }

    if (position + size < section->size) {
        return true;
    }

    /* Reading on at the end makes the decoder verify its checksum. */
    uint8_t extra;
    return st_decoder_read(decoder, &extra, 1, &produced, err) &&
           (produced == 0 ||
            st_fail(err, "it holds more than the %" PRIu64 " bytes that it claims", section->size));
}

static bool decode_up_to(struct st_lazy_section *section, uint64_t end, struct st_error *err)
{
    uint64_t ready = section->ready;
    if (end <= ready) {
        return true;
    }
    if (!section->loaded) {
        section->loaded = st_arena_alloc(section->arena, section->size);
    }
    if (!section->loaded) {
        return st_fail_memory(err);
    }
    if (!section->decoder) {
        section->decoder = st_decoder_open(section->codec, section->file, section->file_offset,
                                           section->stored_size, err);
    }

    end = st_min(st_align_up(end, DECODE_STEP), section->size);
    if (!section->decoder || !st_lazy_section_decode(section, section->decoder, ready,
                                                     section->loaded + ready, end - ready, err)) {
        return false;
    }
    if (end == section->size) {
        st_decoder_close(section->decoder);
        section->decoder = NULL;
    }
    atomic_store_explicit(&section->ready, end, memory_order_release);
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

static bool read_chunks(struct st_lazy_section *section, uint64_t offset, uint64_t end,
                        struct st_error *err)
{
    if (!section->chunks) {
        section->loaded = st_arena_reserve(section->arena, section->size);
        if (section->loaded) {
            section->chunks = st_arena_new(section->arena, atomic_bool, section->size / CHUNK + 1);
        }
        if (!section->chunks) {
            return st_fail_memory(err);
        }
    }

    atomic_bool *chunks = section->chunks;
    uint64_t last = (end - 1) / CHUNK;
    uint64_t missing = find_chunk(chunks, offset / CHUNK, last, false);
    while (missing <= last) {
        uint64_t present = find_chunk(chunks, missing, last, true);
        uint64_t from = missing * CHUNK;
        uint64_t size = st_min(present * CHUNK, section->size) - from;
        if (!st_file_read(section->file, section->file_offset + from, section->loaded + from, size,
                          err)) {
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
static bool fetch(struct st_lazy_section *section, uint64_t offset, uint64_t end)
{
    static const struct st_error out_of_memory = {ENOMEM, "out of memory"};
    const atomic_bool *chunks = section->chunks;
    uint64_t last = (end - 1) / CHUNK;
    if (end <= section->ready ||
        (chunks && find_chunk(chunks, offset / CHUNK, last, false) > last)) {
        return true;
    }

    struct st_error err;
    pthread_mutex_lock(&section->lock);
    bool ok = !section->error;
    if (ok) {
        ok = st_lazy_section_is_compressed(section) ? decode_up_to(section, end, &err)
                                                    : read_chunks(section, offset, end, &err);
    }
    if (!ok && !section->error) {
        const struct st_error *kept = st_arena_copy(section->arena, &err, sizeof err);
        section->error = kept ? kept : &out_of_memory;
    }
    pthread_mutex_unlock(&section->lock);
    return ok || (section->error->code == ENOMEM && st_note_memory_failure());
}

struct st_cursor st_lazy_section_load(struct st_lazy_section *section, uint64_t offset,
                                      uint64_t length)
{
    struct st_cursor in = st_cursor_over(nothing, 0, section->big_endian);
    if (offset > section->size || section->size == 0) {
        in.failed = offset > section->size;
        return in;
    }

    /* The slack is loaded too, so that no thread writes where this one may look. */
    uint64_t end = offset + st_min(length, section->size - offset);
    uint64_t loaded_end = st_min(end + ST_SLACK, section->size);
    if (!fetch(section, st_min(offset, section->size - 1), loaded_end)) {
        in.failed = true;
        return in;
    }
    return st_cursor_over(section->loaded + offset, end - offset, section->big_endian);
}

struct st_slice st_lazy_section_string(struct st_lazy_section *section, uint64_t offset)
{
    for (uint64_t guess = FIRST_STRING_GUESS;; guess *= 4) {
        struct st_cursor in = st_lazy_section_cursor(section, offset, guess);
        uint64_t seen = st_cursor_left(&in);
        struct st_slice string = st_read_string(&in);
        if (ST_LIKELY(!in.failed)) {
            return string;
        }
        if (seen < guess || seen == section->size - offset) {
            return (struct st_slice){0};
        }
    }
}

uint8_t *st_lazy_section_writable(struct st_lazy_section *section, struct st_error *err)
{
    struct st_cursor in = st_lazy_section_block(section, 0, section->size);
    if (in.failed) {
        st_lazy_section_explain(section, "data", 0, err);
        return NULL;
    }

    if (!st_lazy_section_is_compressed(section) && !section->chunks) {
        uint8_t *copy = st_arena_copy(section->arena, in.at, section->size);
        if (!copy) {
            st_fail_memory(err);
            return NULL;
        }
        section->loaded = copy;
    }
    section->ready = section->size;
    section->file = NULL; /* read buffers must see the patches, and not the file */
    return section->loaded;
}

void st_lazy_section_explain(const struct st_lazy_section *section, const char *what,
                             uint64_t offset, struct st_error *err)
{
    const struct st_error *cause = section->error;
    if (cause) {
        st_error_set(err, cause->code, "%s: %s", section->name, cause->message);
    } else if (section->size == 0) {
        st_error_set(err, EINVAL, "%s is missing or empty", section->name);
    } else {
        st_error_set(err, EINVAL, "%s+0x%" PRIx64 ": the %s %s", section->name, offset, what,
                     offset < section->size ? "is cut short" : "lies past the end of the section");
    }
}

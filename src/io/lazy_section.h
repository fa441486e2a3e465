/*
 * A part of a file, such as an ELF section, that becomes readable on demand.
 *
 * A section's bytes have one address for its whole life. They are the file's mapping where there is
 * one. Otherwise they are read in chunks, or decompressed from the start up to the place that is
 * needed and no further. Any thread may read a section. For bytes that are read once and need not
 * stay, see io/read_buffer.h.
 */
#pragma once

#include "base/arena.h"
#include "base/cursor.h"
#include "io/decoder.h"

struct st_lazy_section {
    const char *name;
    uint64_t size;
    bool big_endian;

    atomic_bool is_reported; /* for a reader that warns of its damage only once */

    /* The rest is private to io/. */
    _Atomic uint64_t ready; /* this many bytes from the start are in `loaded` */
    _Atomic(uint8_t *) loaded;
    _Atomic(atomic_bool *) chunks; /* which ones were read, if the section is not compressed */
    const struct st_file *file;
    uint64_t file_offset;
    uint64_t stored_size;
    enum st_codec codec;
    struct st_arena *arena;
    pthread_mutex_t lock;
    struct st_decoder *decoder;
    struct st_stream *stream;
    atomic_bool must_stay;                  /* streaming has proved too costly */
    _Atomic(const struct st_error *) error; /* the first failure to load */
};

/* Where a section's bytes are. With no file, the section is empty. */
struct st_lazy_section_origin {
    const struct st_file *file;
    uint64_t offset;
    uint64_t stored_size;
    uint64_t size;
    enum st_codec codec;
    bool big_endian;
};

/* The name, the file and the arena must outlive the section. */
void st_lazy_section_init(struct st_lazy_section *section, const char *name,
                          const struct st_lazy_section_origin *origin, struct st_arena *arena);
/* A section over bytes in memory, which outlive it and have ST_SLACK after them. */
void st_lazy_section_wrap(struct st_lazy_section *section, const char *name, const void *bytes,
                          size_t size);
void st_lazy_section_free(struct st_lazy_section *section);

struct st_cursor st_lazy_section_load(struct st_lazy_section *section, uint64_t offset,
                                      uint64_t length);

/*
 * A cursor at `offset` that holds at least `length` bytes, or all that the section has left.
 * It has failed if the offset is past the end or the bytes cannot be had.
 */
ST_INLINE struct st_cursor st_lazy_section_cursor(struct st_lazy_section *section, uint64_t offset,
                                                  uint64_t length)
{
    uint64_t ready = atomic_load_explicit(&section->ready, memory_order_acquire);
    if (ST_LIKELY(offset < ready && (length <= ready - offset || ready == section->size))) {
        const uint8_t *loaded = atomic_load_explicit(&section->loaded, memory_order_relaxed);
        return st_cursor_over(loaded + offset, ready - offset, section->big_endian);
    }
    return st_lazy_section_load(section, offset, length);
}

/* A cursor over exactly `length` bytes. It has failed if they are not all there. */
ST_INLINE struct st_cursor st_lazy_section_block(struct st_lazy_section *section, uint64_t offset,
                                                 uint64_t length)
{
    struct st_cursor in = st_lazy_section_cursor(section, offset, length);
    return st_read_block(&in, length);
}

/* The offset of a cursor that came from this section and has not failed. */
ST_INLINE uint64_t st_lazy_section_offset(const struct st_lazy_section *section,
                                          const struct st_cursor *in)
{
    return (uint64_t)(in->at - atomic_load_explicit(&section->loaded, memory_order_relaxed));
}

/* Extends such a cursor to `length` bytes, if the section has them. For data of unknown length. */
ST_INLINE void st_lazy_section_refill(struct st_lazy_section *section, struct st_cursor *in,
                                      uint64_t length)
{
    if (ST_UNLIKELY(st_cursor_left(in) < length) && !in->failed) {
        *in = st_lazy_section_cursor(section, st_lazy_section_offset(section, in), length);
    }
}

/* A hint for the processor's cache. It loads nothing from the file. */
ST_INLINE void st_lazy_section_prefetch(const struct st_lazy_section *section, uint64_t offset)
{
    uintptr_t at = (uintptr_t)atomic_load_explicit(&section->loaded, memory_order_relaxed) + offset;
    __builtin_prefetch((const void *)at);
    __builtin_prefetch((const void *)(at + ST_CACHE_LINE));
}

/* The NUL-terminated string at `offset`. Its text is NULL if there is none. */
struct st_slice st_lazy_section_string(struct st_lazy_section *section, uint64_t offset);

/* Loads all of the section as a private copy, for the caller to patch before any other use. */
uint8_t *st_lazy_section_writable(struct st_lazy_section *section, struct st_error *err);

ST_INLINE bool st_lazy_section_is_compressed(const struct st_lazy_section *section)
{
    return section->codec != ST_CODEC_NONE;
}

/* Fills err with why a cursor of this section failed while it read `what` at `offset`. */
void st_lazy_section_explain(const struct st_lazy_section *section, const char *what,
                             uint64_t offset, struct st_error *err) ST_COLD;

#define st_lazy_section_fail(section, what, offset, err)                                           \
    (st_lazy_section_explain(section, what, offset, err), st_failed())

/* Private to io/: reads the next `size` bytes of a compressed section, `position` bytes in. */
bool st_lazy_section_decode(const struct st_lazy_section *section, struct st_decoder *decoder,
                            uint64_t position, uint8_t *to, size_t size, struct st_error *err);

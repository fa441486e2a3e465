/* Decompression of a part of a file, a piece at a time. One thread uses a decoder at a time. */
#pragma once

#include "io/byte_source.h"
#include "io/file.h"

enum st_codec {
    ST_CODEC_NONE,
    ST_CODEC_ZLIB,
    ST_CODEC_GZIP,
    ST_CODEC_ZSTD,
    ST_CODEC_XZ,
};

/* Output past ST_BOMB_SIZE may be at most ST_BOMB_RATIO times its input. */
#define ST_BOMB_SIZE (64 * ST_MIB)
#define ST_BOMB_RATIO 200

ST_INLINE uint64_t st_decoded_size_limit(uint64_t stored_size)
{
    return st_max(ST_BOMB_SIZE, stored_size * ST_BOMB_RATIO);
}

struct st_decoder;

/* Decodes the `size` bytes at `offset`. The file must outlive the decoder. */
struct st_decoder *st_decoder_open(enum st_codec codec, const struct st_file *file, uint64_t offset,
                                   uint64_t size, struct st_error *err);

/*
 * Decodes all that a byte source gives, gzip members in a row included. Data that is cut short is
 * no error here: it just ends, and st_decoder_was_cut tells. Such a decoder takes no marks.
 */
struct st_decoder *st_decoder_open_from(enum st_codec codec, struct st_byte_source source,
                                        struct st_error *err);
bool st_decoder_was_cut(const struct st_decoder *decoder);

void st_decoder_close(struct st_decoder *decoder);

/* Produces the next `size` bytes and sets *produced, which falls short only at the end. */
bool st_decoder_read(struct st_decoder *decoder, void *to, size_t size, size_t *produced,
                     struct st_error *err);

/* The same as a source. With it, data that is cut short does fail, once it has been read. */
struct st_byte_source st_decoder_source(struct st_decoder *decoder);

/* A zlib or gzip decoder can save its place in st_decoder_mark_size() bytes, and return to it. */
size_t st_decoder_mark_size(void);
void st_decoder_mark(const struct st_decoder *decoder, void *mark);
void st_decoder_resume(struct st_decoder *decoder, const void *mark);

/* The codec whose magic number the bytes begin with. Bare zlib has none. */
enum st_codec st_codec_by_magic(const uint8_t *bytes, size_t size);

/* Appends everything that a part of a file decodes to. */
bool st_decode_whole(enum st_codec codec, const struct st_file *file, uint64_t offset,
                     uint64_t size, st_bytes *out, struct st_error *err);

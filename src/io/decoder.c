#include "io/decoder.h"

#include <isa-l/igzip_lib.h>
#include <lzma.h>
#include <string.h>
#include <zstd.h>

#define INPUT_STEP (64 * ST_KIB)
#define LARGEST_OUTPUT_STEP (1024 * ST_MIB) /* ISA-L counts in 32 bits */
#define XZ_MEMORY_LIMIT (256 * ST_MIB)

struct st_decoder {
    enum st_codec codec;
    const struct st_file *file;
    uint64_t file_offset; /* of the first byte not yet in `input` */
    uint64_t file_end;
    size_t input_at;
    size_t input_end;
    bool finished;

    struct st_byte_source source; /* in place of the file; file_end is unknown until it ends */
    bool is_between_frames;
    bool was_cut;

    ZSTD_DStream *zstd;
    lzma_stream xz;
    struct inflate_state *deflate;
    uint8_t input[INPUT_STEP];
};

struct decoder_mark {
    uint64_t file_offset;
    struct inflate_state deflate;
};

/* The output that is still wanted. */
struct decoder_output {
    uint8_t *at;
    size_t left;
};

static bool start_codec(struct st_decoder *decoder)
{
    switch (decoder->codec) {
    case ST_CODEC_ZSTD:
        decoder->zstd = ZSTD_createDStream();
        return decoder->zstd != NULL;
    case ST_CODEC_XZ:
        return lzma_stream_decoder(&decoder->xz, XZ_MEMORY_LIMIT, LZMA_CONCATENATED) == LZMA_OK;
    default:
        decoder->deflate = malloc(sizeof *decoder->deflate);
        if (!decoder->deflate) {
            return false;
        }
        isal_inflate_init(decoder->deflate);
        decoder->deflate->crc_flag = decoder->codec == ST_CODEC_GZIP ? ISAL_GZIP : ISAL_ZLIB;
        return true;
    }
}

struct st_decoder *st_decoder_open(enum st_codec codec, const struct st_file *file, uint64_t offset,
                                   uint64_t size, struct st_error *err)
{
    struct st_decoder *decoder = malloc(sizeof *decoder);
    if (decoder) {
        memset(decoder, 0, offsetof(struct st_decoder, input));
        decoder->codec = codec;
        decoder->file = file;
        decoder->file_offset = offset;
        decoder->file_end = offset + size;
    }
    if (!decoder || !start_codec(decoder)) {
        st_decoder_close(decoder);
        st_fail_memory(err);
        return NULL;
    }
    return decoder;
}

struct st_decoder *st_decoder_open_from(enum st_codec codec, struct st_byte_source source,
                                        struct st_error *err)
{
    struct st_decoder *decoder = st_decoder_open(codec, NULL, 0, UINT64_MAX, err);
    if (decoder) {
        decoder->source = source;
    }
    return decoder;
}

bool st_decoder_was_cut(const struct st_decoder *decoder)
{
    return decoder->was_cut;
}

void st_decoder_close(struct st_decoder *decoder)
{
    if (decoder) {
        ZSTD_freeDStream(decoder->zstd);
        lzma_end(&decoder->xz);
        free(decoder->deflate);
        free(decoder);
    }
}

static bool input_is_used_up(const struct st_decoder *decoder)
{
    return decoder->input_at == decoder->input_end && decoder->file_offset == decoder->file_end;
}

static void advance(struct decoder_output *out, size_t produced)
{
    out->at += produced;
    out->left -= produced;
}

static bool step_deflate(struct st_decoder *decoder, struct decoder_output *out,
                         struct st_error *err)
{
    struct inflate_state *state = decoder->deflate;
    if (decoder->is_between_frames) {
        isal_inflate_reset(state);
        state->crc_flag = ISAL_GZIP;
    }
    state->next_in = decoder->input + decoder->input_at;
    state->avail_in = (uint32_t)(decoder->input_end - decoder->input_at);
    state->next_out = out->at;
    state->avail_out = (uint32_t)st_min(out->left, LARGEST_OUTPUT_STEP);

    int status = isal_inflate(state);
    if (status == ISAL_INCORRECT_CHECKSUM) {
        return st_fail(err, "the compressed data fails its checksum");
    }
    if (status != ISAL_DECOMP_OK) {
        return st_fail(err, "the compressed data is damaged");
    }
    decoder->input_at = decoder->input_end - state->avail_in;
    advance(out, (size_t)(state->next_out - out->at));
    bool has_ended = state->block_state == ISAL_BLOCK_FINISH;
    decoder->is_between_frames = has_ended && decoder->source.read;
    decoder->finished = has_ended && !decoder->source.read;
    return true;
}

static bool step_zstd(struct st_decoder *decoder, struct decoder_output *out, struct st_error *err)
{
    ZSTD_inBuffer from = {decoder->input, decoder->input_end, decoder->input_at};
    ZSTD_outBuffer to = {out->at, out->left, 0};
    size_t status = ZSTD_decompressStream(decoder->zstd, &to, &from);
    if (ZSTD_isError(status)) {
        return st_fail(err, "the zstd data is damaged (%s)", ZSTD_getErrorName(status));
    }
    decoder->input_at = from.pos;
    advance(out, to.pos);
    decoder->is_between_frames = status == 0;
    decoder->finished = status == 0 && input_is_used_up(decoder); /* lld writes many frames */
    return true;
}

static bool step_xz(struct st_decoder *decoder, struct decoder_output *out, struct st_error *err)
{
    lzma_stream *stream = &decoder->xz;
    stream->next_in = decoder->input + decoder->input_at;
    stream->avail_in = decoder->input_end - decoder->input_at;
    stream->next_out = out->at;
    stream->avail_out = out->left;

    lzma_ret status = lzma_code(stream, input_is_used_up(decoder) ? LZMA_FINISH : LZMA_RUN);
    if (status == LZMA_MEM_ERROR) {
        return st_fail_memory(err);
    }
    if (status != LZMA_OK && status != LZMA_STREAM_END) {
        return st_fail(err, "the xz data is damaged");
    }
    decoder->input_at = decoder->input_end - stream->avail_in;
    advance(out, out->left - stream->avail_out);
    decoder->finished = status == LZMA_STREAM_END;
    return true;
}

static bool refill(struct st_decoder *decoder, struct st_error *err)
{
    size_t size = st_min(INPUT_STEP, decoder->file_end - decoder->file_offset);
    if (!decoder->source.read) {
        if (!st_file_read(decoder->file, decoder->file_offset, decoder->input, size, err)) {
            return false;
        }
    } else if (size > 0) {
        if (!decoder->source.read(decoder->source.context, decoder->input, size, &size, err)) {
            return false;
        }
        decoder->file_end = size > 0 ? UINT64_MAX : decoder->file_offset;
    }
    decoder->file_offset += size;
    decoder->input_at = 0;
    decoder->input_end = size;
    return true;
}

static bool step(struct st_decoder *decoder, struct decoder_output *out, struct st_error *err)
{
    switch (decoder->codec) {
    case ST_CODEC_ZSTD:
        return step_zstd(decoder, out, err);
    case ST_CODEC_XZ:
        return step_xz(decoder, out, err);
    default:
        return step_deflate(decoder, out, err);
    }
}

bool st_decoder_read(struct st_decoder *decoder, void *to, size_t size, size_t *produced,
                     struct st_error *err)
{
    struct decoder_output out = {to, size};
    while (out.left > 0 && !decoder->finished) {
        if (decoder->input_at == decoder->input_end && !refill(decoder, err)) {
            return false;
        }

        if (decoder->is_between_frames && input_is_used_up(decoder)) {
            decoder->finished = true;
            break;
        }

        size_t left_before = out.left;
        size_t input_before = decoder->input_at;
        if (!step(decoder, &out, err)) {
            return false;
        }
        if (out.left == left_before && decoder->input_at == input_before && !decoder->finished) {
            if (!decoder->source.read) {
                return st_fail(err, "the compressed data is cut short");
            }
            decoder->was_cut = decoder->finished = true;
        }
    }
    *produced = size - out.left;
    return true;
}

static bool read_decoded(void *context, void *to, size_t size, size_t *produced,
                         struct st_error *err)
{
    struct st_decoder *decoder = context;
    return st_decoder_read(decoder, to, size, produced, err) &&
           (*produced > 0 || !decoder->was_cut || st_fail(err, "the compressed data is cut short"));
}

struct st_byte_source st_decoder_source(struct st_decoder *decoder)
{
    return (struct st_byte_source){read_decoded, decoder};
}

size_t st_decoder_mark_size(void)
{
    return sizeof(struct decoder_mark);
}

void st_decoder_mark(const struct st_decoder *decoder, void *mark)
{
    struct decoder_mark *place = mark;
    place->file_offset = decoder->file_offset - (decoder->input_end - decoder->input_at);
    place->deflate = *decoder->deflate;
}

void st_decoder_resume(struct st_decoder *decoder, const void *mark)
{
    const struct decoder_mark *place = mark;
    decoder->file_offset = place->file_offset;
    decoder->input_at = 0;
    decoder->input_end = 0;
    decoder->finished = false;
    *decoder->deflate = place->deflate;
}

enum st_codec st_codec_by_magic(const uint8_t *bytes, size_t size)
{
    static const struct {
        const char *magic;
        enum st_codec codec;
    } known[] = {
        {"\x1f\x8b\x08", ST_CODEC_GZIP},
        {"\x28\xb5\x2f\xfd", ST_CODEC_ZSTD},
        {"\xfd\x37\x7a\x58\x5a", ST_CODEC_XZ},
    };
    for (size_t i = 0; i < ST_COUNT(known); i++) {
        size_t length = strlen(known[i].magic);
        if (size >= length && memcmp(bytes, known[i].magic, length) == 0) {
            return known[i].codec;
        }
    }
    return ST_CODEC_NONE;
}

/* The limit follows the input that is used so far, so a bomb shows before it has filled memory. */
static bool decode_to_end(struct st_decoder *decoder, st_bytes *out, struct st_error *err)
{
    uint64_t start = decoder->file_offset;
    while (!decoder->finished) {
        size_t produced = 0;
        if (!st_vec_reserve(out, ST_MIB)) {
            return st_fail_memory(err);
        }
        if (!st_decoder_read(decoder, out->items + out->count, ST_MIB, &produced, err)) {
            return false;
        }
        out->count += produced;
        if (out->count > st_decoded_size_limit(decoder->file_offset - start)) {
            return st_fail_as(err, EFBIG, "expands more than %d times", ST_BOMB_RATIO);
        }
    }
    return true;
}

bool st_decode_whole(enum st_codec codec, const struct st_file *file, uint64_t offset,
                     uint64_t size, st_bytes *out, struct st_error *err)
{
    struct st_decoder *decoder = st_decoder_open(codec, file, offset, size, err);
    bool ok = decoder && decode_to_end(decoder, out, err);
    st_decoder_close(decoder);
    return ok;
}

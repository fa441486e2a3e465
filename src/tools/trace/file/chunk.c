#include "tools/trace/file/chunk.h"

#include <inttypes.h>

#define LARGEST_REUSED (4 * ST_MIB) /* of the room for one stream */
#define MOST_ZEROS (128 * ST_MIB)

bool st_read_file_header(struct st_chunk_reader *reader, unsigned *xlen, struct st_error *err)
{
    uint8_t header[ST_FILE_HEADER_SIZE];
    size_t size;
    if (!st_input_stream_read(reader->input, header, sizeof header, &size, err)) {
        return false;
    }
    if (size < sizeof header) {
        return st_fail(err, "the file ends within its header");
    }

    unsigned version = st_load16(header + ST_FILE_MAGIC_SIZE, false);
    if (version > ST_FILE_VERSION) {
        return st_fail(err,
                       "it has version %u of the trace format, and this symtrail reads up to "
                       "version %u; use a newer symtrail",
                       version, ST_FILE_VERSION);
    }
    *xlen = header[ST_FILE_MAGIC_SIZE + 2];
    reader->next_file_offset = sizeof header;
    uint32_t checksum = st_load32(header + ST_FILE_CHECKED_SIZE, false);
    return (checksum == st_file_checksum(header, ST_FILE_CHECKED_SIZE) &&
            (*xlen == 32 || *xlen == 64)) ||
           st_fail(err, "the file's header is damaged");
}

bool st_chunk_damaged(const struct st_chunk_reader *reader, const char *cause, struct st_error *err)
{
    return st_fail(err, "the chunk at byte %" PRIu64 " is damaged: %s", reader->file_offset, cause);
}

static bool unpack_stream(struct st_chunk_reader *reader, unsigned id, size_t size,
                          struct st_cursor stored, struct st_error *err)
{
    if (size == st_cursor_left(&stored)) {
        reader->streams[id] = stored;
        return true;
    }

    st_bytes *bytes = &reader->unpacked[id];
    if (!reader->unpacker) {
        reader->unpacker = ZSTD_createDCtx();
    }
    if (!reader->unpacker || !st_vec_resize(bytes, size)) {
        return st_fail_memory(err);
    }
    reader->streams[id] = st_cursor_over(bytes->items, size, false);
    return ZSTD_decompressDCtx(reader->unpacker, bytes->items, size, stored.at,
                               st_cursor_left(&stored)) == size ||
           st_chunk_damaged(reader, "a stream does not unpack", err);
}

static bool unpack_streams(struct st_chunk_reader *reader, struct st_error *err)
{
    for (unsigned id = 0; id < ST_STREAM_COUNT; id++) {
        reader->streams[id] = st_cursor_over(reader->stored.items, 0, false);
        if (reader->unpacked[id].count > LARGEST_REUSED) {
            st_vec_free(&reader->unpacked[id]);
        }
    }

    size_t room = ST_MAX_CHUNK;
    struct st_cursor in = st_cursor_over(reader->stored.items, reader->stored.count, false);
    for (unsigned lowest_id = 0; st_cursor_left(&in);) {
        unsigned id = st_read_u8(&in);
        uint32_t size = st_read_u32(&in);
        struct st_cursor stored = st_read_block(&in, st_read_u32(&in));
        if (in.failed || id < lowest_id) {
            return st_chunk_damaged(reader, "a stream has a wrong header", err);
        }
        if (size > room) {
            return st_chunk_damaged(reader, "its size when unpacked is past the limit", err);
        }
        room -= size;
        lowest_id = id + 1;
        if (id < ST_STREAM_COUNT && reader->wanted >> id & 1 &&
            !unpack_stream(reader, id, size, stored, err)) {
            return false;
        }
    }
    return true;
}

/* After a loss of power, a file system may give zeros for what it had yet to write. */
static bool only_zeros_follow(struct st_input_stream *input)
{
    static const uint8_t zeros[4 * ST_KIB];
    uint8_t piece[sizeof zeros];
    struct st_error ignored;
    for (size_t size, seen = 0;
         seen <= MOST_ZEROS && st_input_stream_read(input, piece, sizeof piece, &size, &ignored);
         seen += size) {
        if (size == 0 || memcmp(piece, zeros, size) != 0) {
            return size == 0;
        }
    }
    return false;
}

enum st_chunk_status st_read_chunk(struct st_chunk_reader *reader, struct st_error *err)
{
    uint8_t header[ST_CHUNK_HEADER_SIZE];
    size_t got;
    reader->file_offset = reader->next_file_offset;
    if (!st_input_stream_read(reader->input, header, sizeof header, &got, err)) {
        return ST_CHUNK_FAILED;
    }
    if (got < sizeof header) {
        return got ? ST_CHUNK_CUT : ST_CHUNK_NONE;
    }

    size_t size = st_load32(header, false);
    if (size > ST_MAX_CHUNK) {
        st_chunk_damaged(reader, "its size is past the limit", err);
        return ST_CHUNK_FAILED;
    }
    if (!(st_vec_resize(&reader->stored, size) || st_fail_memory(err)) ||
        !st_input_stream_read(reader->input, reader->stored.items, size, &got, err)) {
        return ST_CHUNK_FAILED;
    }
    if (got < size) {
        return ST_CHUNK_CUT;
    }

    if (size == 0 || st_load32(header + 4, false) != st_file_checksum(reader->stored.items, size)) {
        bool ends_in_zero = size == 0 || *st_vec_last(&reader->stored) == 0;
        if (ends_in_zero && only_zeros_follow(reader->input)) {
            return ST_CHUNK_CUT;
        }
        st_chunk_damaged(reader, "its checksum is wrong", err);
        return ST_CHUNK_FAILED;
    }
    reader->next_file_offset += sizeof header + size;
    return unpack_streams(reader, err) ? ST_CHUNK_READ : ST_CHUNK_FAILED;
}

bool st_seek_chunk(struct st_chunk_reader *reader, uint64_t file_offset)
{
    bool is_there = st_input_stream_seek(reader->input, file_offset);
    reader->next_file_offset = is_there ? file_offset : reader->next_file_offset;
    return is_there;
}

bool st_skip_chunk(struct st_chunk_reader *reader)
{
    uint8_t header[ST_CHUNK_HEADER_SIZE];
    size_t got;
    struct st_error ignored;
    return st_input_stream_read(reader->input, header, sizeof header, &got, &ignored) &&
           got == sizeof header &&
           st_seek_chunk(reader,
                         reader->next_file_offset + sizeof header + st_load32(header, false));
}

void st_chunk_reader_free(struct st_chunk_reader *reader)
{
    ZSTD_freeDCtx(reader->unpacker);
    st_vec_free(&reader->stored);
    for (unsigned id = 0; id < ST_STREAM_COUNT; id++) {
        st_vec_free(&reader->unpacked[id]);
    }
}

#include "tools/trace/file/chunk.h"

#define PACKING_LEVEL 1
#define STREAM_HEADER_SIZE 9 /* u8 id, u32 size, u32 stored size */

void st_put_file_header(struct st_buffer *out, unsigned xlen)
{
    uint8_t header[ST_FILE_HEADER_SIZE] = ST_FILE_MAGIC;
    st_store_sized(header + ST_FILE_MAGIC_SIZE, 2, ST_FILE_VERSION, false);
    header[ST_FILE_MAGIC_SIZE + 2] = (uint8_t)xlen;
    st_store_sized(header + ST_FILE_CHECKED_SIZE, 4, st_file_checksum(header, ST_FILE_CHECKED_SIZE),
                   false);
    st_put_bytes(out, header, sizeof header);
}

static void put_stream(struct st_buffer *out, ZSTD_CCtx *packer, unsigned id, struct st_slice bytes)
{
    size_t room = ZSTD_compressBound(bytes.length);
    uint8_t *header = (uint8_t *)st_buffer_room(out, STREAM_HEADER_SIZE + room);
    if (!header) {
        return;
    }

    uint8_t *body = header + STREAM_HEADER_SIZE;
    size_t stored = ZSTD_compressCCtx(packer, body, room, bytes.text, bytes.length, PACKING_LEVEL);
    if (ZSTD_isError(stored) || stored >= bytes.length) {
        stored = bytes.length;
        memcpy(body, bytes.text, stored);
    }
    header[0] = (uint8_t)id;
    st_store_sized(header + 1, 4, bytes.length, false);
    st_store_sized(header + 5, 4, stored, false);
    st_buffer_keep(out, (char *)body + stored);
}

bool st_put_chunk(struct st_buffer *out, ZSTD_CCtx *packer,
                  struct st_buffer streams[ST_STREAM_COUNT])
{
    size_t start = out->bytes.count;
    st_put_repeated(out, 0, ST_CHUNK_HEADER_SIZE);
    for (unsigned id = 0; id < ST_STREAM_COUNT; id++) {
        out->failed |= streams[id].failed;
        if (streams[id].bytes.count) {
            put_stream(out, packer, id, st_buffer_slice(&streams[id]));
            st_buffer_clear(&streams[id]);
        }
    }
    if (out->failed) {
        return false;
    }

    uint8_t *header = (uint8_t *)out->bytes.items + start;
    size_t size = out->bytes.count - start - ST_CHUNK_HEADER_SIZE;
    st_store_sized(header, 4, size, false);
    st_store_sized(header + 4, 4, st_file_checksum(header + ST_CHUNK_HEADER_SIZE, size), false);
    return true;
}

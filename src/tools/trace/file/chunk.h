/* Reading the container of a trace file: a header, then self-checking chunks of compressed streams.
 */
#pragma once

#include <zstd.h>

#include "base/vec.h"
#include "tools/trace/input_stream.h"
#include "tools/trace/lib/file/layout.h"

/* Set the first two members and zero the rest. */
struct st_chunk_reader {
    struct st_input_stream *input;
    unsigned wanted; /* a bit for each stream; the others are never unpacked, and read as empty */

    struct st_cursor streams[ST_STREAM_COUNT]; /* they last until the next chunk is read */
    uint64_t file_offset;                      /* of the chunk last read, or tried */

    uint64_t next_file_offset;
    ZSTD_DCtx *unpacker;
    st_bytes stored;
    st_bytes unpacked[ST_STREAM_COUNT];
};

enum st_chunk_status {
    ST_CHUNK_READ,
    ST_CHUNK_NONE, /* the file ends here */
    ST_CHUNK_CUT,  /* it ends within the chunk, or has only zeros from there on */
    ST_CHUNK_FAILED,
};

bool st_read_file_header(struct st_chunk_reader *reader, unsigned *xlen, struct st_error *err);
enum st_chunk_status st_read_chunk(struct st_chunk_reader *reader, struct st_error *err);

/* Makes the chunk at this offset the next. False, with nothing changed, if the input cannot. */
bool st_seek_chunk(struct st_chunk_reader *reader, uint64_t file_offset);

/* Passes over the next chunk, unchecked. After a failure, only st_seek_chunk may follow. */
bool st_skip_chunk(struct st_chunk_reader *reader);

void st_chunk_reader_free(struct st_chunk_reader *reader);

/* Says that the chunk last read is damaged, and is false. */
bool st_chunk_damaged(const struct st_chunk_reader *reader, const char *cause,
                      struct st_error *err);

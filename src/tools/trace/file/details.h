/* Decoding the streams of a trace file that hold accesses and register writes. */
#pragma once

#include "base/cursor.h"
#include "tools/trace/lib/file/layout.h"
#include "tools/trace/lib/file/model.h"

/* Fills the vector of its kind, and leaves the other empty. A zeroed one is empty. */
struct st_detail_decoder {
    struct st_detail_model model;
    ST_VEC(struct st_access) accesses;
    ST_VEC(struct st_write) writes;
};

/* Call it for each chunk, with its stream of shapes. */
void st_detail_decoder_start(struct st_detail_decoder *decoder, struct st_cursor *shapes);

/* One run of a block, as the decoders need it. */
struct st_block_run {
    uint32_t number;   /* in the file */
    uint32_t position; /* of its first instruction in the batch */
    struct st_block block;
};

/* Each appends the details of one run. Damage fails a stream. */
void st_decode_accesses(struct st_detail_decoder *decoder, const struct st_block_run *run,
                        struct st_cursor streams[ST_STREAM_COUNT]);
void st_decode_writes(struct st_detail_decoder *decoder, const struct st_block_run *run,
                      struct st_cursor streams[ST_STREAM_COUNT]);

void st_detail_decoder_free(struct st_detail_decoder *decoder);

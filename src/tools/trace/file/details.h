/* Decoding the streams of a trace file that hold accesses and register writes. */
#pragma once

#include "tools/trace/batch_store.h"
#include "tools/trace/lib/file/layout.h"
#include "tools/trace/lib/file/model.h"

/* Call it for each chunk, with its stream of shapes. */
void st_decode_start(struct st_detail_model *model, struct st_cursor *shapes);

/* One run of a block, as the decoders need it. */
struct st_block_run {
    uint32_t number;   /* in the file */
    uint32_t position; /* of its first instruction in the batch */
    struct st_block block;
};

/* Each appends the details of one run. Damage fails a stream. */
void st_decode_accesses(struct st_detail_model *model, const struct st_block_run *run,
                        struct st_cursor streams[ST_STREAM_COUNT], struct st_batch_store *out);
void st_decode_writes(struct st_detail_model *model, const struct st_block_run *run,
                      struct st_cursor streams[ST_STREAM_COUNT], struct st_batch_store *out);

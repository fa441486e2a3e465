/* Encoding the streams of a trace file that hold accesses and register writes. */
#pragma once

#include "base/buffer.h"
#include "tools/trace/lib/file/layout.h"
#include "tools/trace/lib/file/model.h"

/* The model must have grown to the batch's code. False when memory is out. */
bool st_encode_accesses(struct st_detail_model *model, const struct st_batch *batch,
                        struct st_buffer streams[ST_STREAM_COUNT]);
bool st_encode_writes(struct st_detail_model *model, const struct st_batch *batch,
                      struct st_buffer streams[ST_STREAM_COUNT]);

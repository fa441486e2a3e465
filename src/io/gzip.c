#include "io/gzip.h"

#include <isa-l/igzip_lib.h>

#include "base/buffer.h"

struct gzip_compressor {
    struct isal_zstream stream;
    uint8_t tables[ISAL_DEF_LVL2_DEFAULT];
    uint8_t output[64 * ST_KIB];
};

static bool pump(struct gzip_compressor *compressor, struct st_slice left, int fd,
                 struct st_error *err)
{
    struct isal_zstream *stream = &compressor->stream;
    while (stream->internal_state.state != ZSTATE_END) {
        if (stream->avail_in == 0 && !stream->end_of_stream) {
            stream->next_in = (uint8_t *)left.text;
            stream->avail_in = (uint32_t)st_min(left.length, ST_MIB);
            left = (struct st_slice){left.text + stream->avail_in, left.length - stream->avail_in};
            stream->end_of_stream = left.length == 0;
        }

        stream->next_out = compressor->output;
        stream->avail_out = sizeof compressor->output;
        if (isal_deflate(stream) != COMP_OK) {
            return st_fail(err, "cannot compress the output");
        }
        size_t size = sizeof compressor->output - stream->avail_out;
        if (!st_write_all(fd, compressor->output, size, err)) {
            return false;
        }
    }
    return true;
}

bool st_write_gzip(int fd, struct st_slice content, struct st_error *err)
{
    ST_AUTO_FREE struct gzip_compressor *compressor = calloc(1, sizeof *compressor);
    if (!compressor) {
        return st_fail_memory(err);
    }

    isal_deflate_init(&compressor->stream);
    compressor->stream.gzip_flag = IGZIP_GZIP;
    compressor->stream.level = 2;
    compressor->stream.level_buf = compressor->tables;
    compressor->stream.level_buf_size = sizeof compressor->tables;
    return pump(compressor, content, fd, err);
}

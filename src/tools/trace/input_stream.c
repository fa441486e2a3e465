#include "tools/trace/input_stream.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/must.h"
#include "io/decoder.h"
#include "io/overwrite.h"

#define HEAD_SIZE (256 * ST_KIB)
#define MAGIC_SIZE 6
#define PIPE_SIZE ((int)ST_MIB)

struct st_input_stream {
    int fd;
    bool has_ended; /* a terminal gives its end only once */
    bool is_seekable;
    struct st_decoder *decoder;

    /* Both were read ahead, and are handed out first. */
    uint8_t magic[MAGIC_SIZE];
    struct st_cursor magic_left;
    uint8_t *head;
    size_t head_size;
    struct st_cursor head_left;
};

static size_t take(struct st_cursor *from, void *to, size_t size)
{
    size = st_min(size, st_cursor_left(from));
    if (size > 0) {
        memcpy(to, from->at, size);
        st_skip(from, size);
    }
    return size;
}

static bool read_stored(void *context, void *to, size_t size, size_t *produced,
                        struct st_error *err)
{
    struct st_input_stream *stream = context;
    *produced = take(&stream->magic_left, to, size);
    while (*produced < size && !stream->has_ended) {
        size_t got = 0;
        if (!st_read_some(stream->fd, (char *)to + *produced, size - *produced, &got, err)) {
            return false;
        }
        *produced += got;
        stream->has_ended = got == 0;
    }
    return true;
}

static bool read_decoded(struct st_input_stream *stream, void *to, size_t size, size_t *produced,
                         struct st_error *err)
{
    return stream->decoder ? st_decoder_read(stream->decoder, to, size, produced, err)
                           : read_stored(stream, to, size, produced, err);
}

static bool start(struct st_input_stream *stream, struct st_error *err)
{
    /* Each is a hint for one kind of file, and fails on the other. */
    (void)posix_fadvise(stream->fd, 0, 0, POSIX_FADV_SEQUENTIAL);
    (void)fcntl(stream->fd, F_SETPIPE_SZ, PIPE_SIZE);

    struct stat status;
    stream->is_seekable = fstat(stream->fd, &status) == 0 && S_ISREG(status.st_mode) &&
                          lseek(stream->fd, 0, SEEK_CUR) == 0;

    size_t size = 0;
    if (!read_stored(stream, stream->magic, MAGIC_SIZE, &size, err)) {
        return false;
    }
    stream->magic_left = st_cursor_over(stream->magic, size, false);

    enum st_codec codec = st_codec_by_magic(stream->magic, size);
    if (codec != ST_CODEC_NONE) {
        stream->decoder =
            st_decoder_open_from(codec, (struct st_byte_source){read_stored, stream}, err);
        if (!stream->decoder) {
            return false;
        }
    }

    stream->head = st_xnew_array(uint8_t, HEAD_SIZE + ST_SLACK);
    bool ok = read_decoded(stream, stream->head, HEAD_SIZE, &stream->head_size, err);
    stream->head_left = st_cursor_over(stream->head, stream->head_size, false);
    return ok;
}

struct st_input_stream *st_input_stream_open(const char *path, struct st_error *err)
{
    struct st_input_stream *stream = st_xnew(struct st_input_stream);
    bool is_standard = strcmp(path, "-") == 0;
    stream->fd = is_standard ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0) : st_open_input(path);
    if (stream->fd < 0 ? st_fail_errno(err, "cannot open") : start(stream, err)) {
        return stream;
    }
    st_error_prefix(err, "%s", st_input_stream_name(path));
    st_input_stream_close(stream);
    return NULL;
}

void st_input_stream_close(struct st_input_stream *stream)
{
    if (stream) {
        if (stream->fd >= 0) {
            close(stream->fd);
        }
        st_decoder_close(stream->decoder);
        free(stream->head);
        free(stream);
    }
}

const char *st_input_stream_name(const char *path)
{
    return strcmp(path, "-") == 0 ? "standard input" : path;
}

struct st_slice st_input_stream_head(const struct st_input_stream *stream)
{
    return (struct st_slice){(const char *)stream->head, stream->head_size};
}

bool st_input_stream_read(struct st_input_stream *stream, void *to, size_t size, size_t *produced,
                          struct st_error *err)
{
    size_t taken = take(&stream->head_left, to, size);
    size_t rest = 0;
    bool ok = taken == size || read_decoded(stream, (char *)to + taken, size - taken, &rest, err);
    *produced = taken + rest;
    return ok;
}

bool st_input_stream_seek(struct st_input_stream *stream, uint64_t offset)
{
    if (!stream->is_seekable || stream->decoder || lseek(stream->fd, (off_t)offset, SEEK_SET) < 0) {
        return false;
    }
    stream->magic_left = stream->head_left = (struct st_cursor){0};
    stream->has_ended = false;
    return true;
}

struct timespec st_input_stream_written_at(const struct st_input_stream *stream)
{
    struct stat status;
    bool is_file = fstat(stream->fd, &status) == 0 && S_ISREG(status.st_mode);
    return is_file ? status.st_mtim : (struct timespec){0};
}

bool st_input_stream_was_cut(const struct st_input_stream *stream)
{
    return stream->decoder && st_decoder_was_cut(stream->decoder);
}

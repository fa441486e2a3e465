/* The bytes of a trace, front to back: from a file, a pipe or "-"; plain, gzip, zstd or xz. */
#pragma once

#include <time.h>

#include "base/cursor.h"
#include "base/error.h"

struct st_input_stream;

/* `path` must outlive the stream. Only this function's errors name it. */
struct st_input_stream *st_input_stream_open(const char *path, struct st_error *err);
void st_input_stream_close(struct st_input_stream *stream);

/* What messages call the input at `path`. */
const char *st_input_stream_name(const char *path);

/* The first bytes, up to 256 KiB, whatever has been read since. */
struct st_slice st_input_stream_head(const struct st_input_stream *stream);

/* Copies the next `size` bytes and sets *produced, which falls short only at the end. */
bool st_input_stream_read(struct st_input_stream *stream, void *to, size_t size, size_t *produced,
                          struct st_error *err);

/* Goes to an offset. False, with nothing changed, unless it is a regular file and not compressed.
 */
bool st_input_stream_seek(struct st_input_stream *stream, uint64_t offset);

/* When a regular file was last written; else 0. */
struct timespec st_input_stream_written_at(const struct st_input_stream *stream);

/* Whether compressed data has ended before it should. All before that is still read. */
bool st_input_stream_was_cut(const struct st_input_stream *stream);

/* The bytes of a trace, front to back: from a file, a pipe or "-"; plain, gzip, zstd or xz. */
#pragma once

#include "base/cursor.h"
#include "base/error.h"

struct st_input;

/* `path` must outlive the input. Only this function's errors name it. */
struct st_input *st_input_open(const char *path, struct st_error *err);
void st_input_close(struct st_input *input);

/* The first bytes, up to 256 KiB, whatever has been read since. */
struct st_slice st_input_head(const struct st_input *input);

/* Copies the next `size` bytes and sets *produced, which falls short only at the end. */
bool st_input_read(struct st_input *input, void *to, size_t size, size_t *produced,
                   struct st_error *err);

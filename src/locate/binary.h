/*
 * Opening a program or a file of debug data.
 *
 * A file that is compressed with gzip, xz or zstd, as kernel modules often are, is decompressed
 * into memory. It keeps its path and `opened_as`, so it still counts as the file at that path.
 */
#pragma once

#include "io/file.h"

/* For a path that a search has come up with. */
struct st_file *st_open_decompressed(const char *path, bool map, struct st_error *err);

/*
 * For a path that the user has given, which may also be ARCHIVE!/MEMBER or ARCHIVE!NAME. A file
 * that really has the whole name comes first.
 */
struct st_file *st_open_binary(const char *path, bool map, struct st_error *err);

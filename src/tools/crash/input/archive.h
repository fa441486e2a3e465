/*
 * The files in a zip or tar archive, or the one in an lz4 or bzip2 stream, read front to back by
 * libarchive. That is loaded at the first archive, so no other input pays for it.
 */
#pragma once

#include "base/cursor.h"
#include "io/byte_source.h"

struct st_archive;

/* Whether bytes that begin like this are for st_archive_open. A tar file shows within 512. */
bool st_is_archive(struct st_slice head);

/* The source begins with `head`, and must outlive the archive. NULL on failure. */
struct st_archive *st_archive_open(struct st_byte_source source, struct st_slice head,
                                   struct st_error *err);
void st_archive_close(struct st_archive *archive);

enum st_archive_step {
    ST_ARCHIVE_FILE,
    ST_ARCHIVE_OTHER, /* a folder, a link or a device */
    ST_ARCHIVE_END,
    ST_ARCHIVE_FAILED,
};

/* Goes to the next member. *name lasts until the next call, and is NULL for a bare stream. */
enum st_archive_step st_archive_next(struct st_archive *archive, const char **name,
                                     struct st_error *err);

/* The bytes of the current member. */
struct st_byte_source st_archive_member(struct st_archive *archive);

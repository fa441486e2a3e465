/* Libraries inside an APK or another ZIP archive, which Android maps without extracting them. */
#pragma once

#include "io/zip.h"

/* Opens ARCHIVE!/MEMBER, or ARCHIVE!NAME where NAME is the last part of one member's path. */
struct st_file *st_apk_open_member(const char *path, bool map, struct st_error *err);

bool st_apk_is_archive(const struct st_file *file);

/*
 * For a mapping of an archive: narrows the file to the stored member that holds the byte at
 * `offset`, and renames it ARCHIVE!/MEMBER. That byte is then at `offset - file->start`.
 * On failure the file is as it was.
 */
bool st_apk_narrow(struct st_file *file, uint64_t offset, struct st_error *err);

/* The same, for a caller that has read the directory and knows the member, which may be NULL. */
bool st_apk_narrow_to(struct st_file *file, const struct st_zip_member *member, uint64_t offset,
                      struct st_error *err);

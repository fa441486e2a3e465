/* An archive as a source, whose numbers are offsets in it. */
#pragma once

#include "symbolize/source.h"

/*
 * Lookups need SYMTRAIL_FILE_OFFSETS, and reach the ELF files that are stored uncompressed.
 * If `path` is not an archive that can be opened, it fails with ENOEXEC.
 */
struct symtrail_source *st_apk_source_open(struct symtrail *symbolizer, const char *path,
                                           struct st_error *err);

/* One file as a source. */
#pragma once

#include "symbolize/source.h"

/* symtrail_open_file with our own kind of error. Of an archive it makes another kind of source. */
struct symtrail_source *st_file_or_archive_open(struct symtrail *symbolizer, const char *path,
                                                struct st_error *err);

/* The same for one module, which the functions below take. */
struct symtrail_source *st_file_source_open(struct symtrail *symbolizer, const char *path,
                                            struct st_error *err);

/* Makes the source's addresses offsets in the section of this name. Call it before any lookup. */
bool st_file_source_use_section(struct symtrail_source *source, const char *name,
                                struct st_error *err);

/* The module behind a source that this header opened. NULL if a trim has closed it and it cannot be
 * made again. */
struct st_module *st_file_source_module(struct symtrail_source *source);

/* A source for the ELF addresses of a program, from a file with its build id. It takes the file. */
struct symtrail_source *st_found_file_open(struct symtrail *symbolizer, struct st_file *file,
                                           struct st_error *err);

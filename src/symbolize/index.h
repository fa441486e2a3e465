/* Making an index, one file with all of a module's lookup tables. See docs/symbolize/index.md. */
#pragma once

#include "base/buffer.h"
#include "formats/index/format.h"
#include "module/module.h"

/*
 * Builds all of the module's tables, and appends their index to an empty buffer. Only an index for
 * the cache has the files' stamps, which mean nothing on another machine.
 */
bool st_index_make(struct st_module *module, bool is_for_cache, struct st_buffer *out,
                   struct st_error *err);

/*
 * Indexes the file at `path`. `output` is a file, a folder, "-", or NULL for the user's cache; in
 * the last and in a folder, the build id names the index. Appends the index's path to `written`.
 */
bool st_index_save(const char *path, const char *output, const struct st_settings *settings,
                   struct st_buffer *written, struct st_error *err);

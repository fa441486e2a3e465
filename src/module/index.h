/* An index: a module's lookup tables as one file. See docs/index.md. */
#pragma once

#include "base/buffer.h"
#include "locate/program_files.h"
#include "module/module.h"

#define ST_INDEX_SUFFIX ".stidx"

/*
 * Builds all of the module's tables, and appends their index to an empty buffer. Only one for the
 * cache has the fingerprint's stamps, which mean nothing on another machine.
 */
bool st_index_make(struct st_module *module, bool is_for_cache, struct st_buffer *out,
                   struct st_error *err);

/*
 * Indexes the file at `path`. `output` is a file, a folder, "-", or NULL for the user's cache; in
 * the last and in a folder, the build id names the index. Appends the index's path to `written`.
 */
bool st_index_save(const char *path, const char *output, const struct st_settings *settings,
                   struct st_buffer *written, struct st_error *err);

/*
 * The index with a build id in a debug folder, a symbol path or the user's cache; or NULL.
 * The file is the caller's, for st_module_open.
 */
struct st_file *st_index_find(const struct st_build_id *id, const struct st_settings *settings);

/*
 * The best file for lookups alone. That is the index, unless it lacks the program's file offsets or
 * another build with that id is at hand. The rest is as st_find_file.
 */
enum st_find_status st_find_index_or_file(const struct st_settings *settings,
                                          const struct st_wanted_file *wanted,
                                          struct st_file **found, struct st_error *err);

/* Puts the index with a new module's build id in front of it, if it is of that very build. */
void st_index_use_cached(struct st_module *module);

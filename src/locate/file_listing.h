/*
 * The files under the symbol paths, by name and by build id.
 *
 * The folders are listed at the first question, and the files are opened at the first question by
 * build id; each happens once. Any thread may ask.
 */
#pragma once

#include "formats/elf/elf.h"
#include "locate/settings.h"

#define ST_LISTING_MOST_FILES 2000000
#define ST_LISTING_DEEPEST 64

/* Paths that belong to the catalog. */
typedef ST_VEC(const char *) st_path_list;

/* Of the settings' symbol paths. The settings must outlive it. NULL when memory is out. */
struct st_file_listing *st_file_listing_new(const struct st_settings *settings);
void st_file_listing_free(struct st_file_listing *catalog);

/*
 * Which of its namesakes a file comes before; lower is better. An earlier symbol path wins, and
 * under one of them, the file that shares more folders with the wanted path.
 */
uint64_t st_file_listing_rank(const struct st_file_listing *catalog, struct st_slice wanted,
                              const char *file);

/* These append to `out`, and return false when memory is out. A NULL catalog is empty. */

/* The files with the base name of `path`, by rank. */
bool st_file_listing_named(struct st_file_listing *catalog, struct st_slice path,
                           st_path_list *out);
bool st_file_listing_with_id(struct st_file_listing *catalog, const struct st_build_id *id,
                             st_path_list *out);

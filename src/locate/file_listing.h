/*
 * All files under some folders, such as the symbol paths, by name and by build id.
 *
 * The folders are listed at the first query, and the files are opened at the first query by build
 * id; each happens once. Any thread may ask.
 */
#pragma once

#include "formats/elf/elf.h"
#include "locate/settings.h"

#define ST_LISTING_MOST_FILES 2000000
#define ST_LISTING_DEEPEST 64

/* Paths that belong to the listing. */
typedef ST_VEC(const char *) st_path_list;

struct st_file_listing_options {
    const st_paths *folders;        /* these two must outlive the listing */
    const struct st_warner *warner; /* of what cannot be listed */
    bool follows_links;             /* to folders, below those given */
    unsigned jobs;                  /* the most threads that may read build ids */
};

/* NULL when memory is out. */
struct st_file_listing *st_file_listing_new(struct st_file_listing_options options);
void st_file_listing_free(struct st_file_listing *listing);

/*
 * A file's place among those of its name; lower is better. An earlier folder wins, then the file
 * that shares more folders with the wanted path, and then the one that is not compressed.
 */
uint64_t st_file_listing_rank(const struct st_file_listing *listing, struct st_slice wanted,
                              const char *file);

/* These append to `out`, and return false when memory is out. A NULL listing is empty. */

/*
 * The files with the base name of `path`, by rank. A name is the same with .gz, .xz or .zst after
 * it. That of a kernel module is also the same with .debug, and with dashes for underscores.
 */
bool st_file_listing_named(struct st_file_listing *listing, struct st_slice path,
                           st_path_list *out);

/* All of them, in the order of the folders and then by name. */
bool st_file_listing_all(struct st_file_listing *listing, st_path_list *out);

/* It leaves out compressed files: each would have to be decompressed to tell its build id. */
bool st_file_listing_with_id(struct st_file_listing *listing, const struct st_build_id *id,
                             st_path_list *out);

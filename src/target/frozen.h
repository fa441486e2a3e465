/*
 * A copy of a running process's memory as it was at one stop, to be read once it has gone on.
 *
 * Name the pages beforehand, so that the stop is spent only on copying them. A page that is read
 * but was not copied comes from the running process. If the process can write to it, that is a
 * miss: what was read may not be of one moment. Not thread-safe.
 */
#pragma once

#include "target/target.h"

#define ST_FROZEN_PAGE 4096

struct st_frozen {
    struct st_target *target; /* its mappings must be those of the stop */
    unsigned jobs;
    bool is_whole; /* set it if all touched pages are wanted, so that the others are zeros */
    size_t misses; /* since the last copy */

    /* The rest is private. */
    ST_VEC(struct st_frozen_page) pages;
    struct st_map numbers; /* by a page's address: its index, plus one */
    size_t last_number;    /* of the page that was asked for last */
    struct st_arena arena;
};

void st_frozen_init(struct st_frozen *frozen, struct st_target *target, unsigned jobs);
void st_frozen_free(struct st_frozen *frozen);

/* Makes room for the pages of a range. */
void st_frozen_want(struct st_frozen *frozen, uint64_t start, uint64_t end);

/* Copies each page that has been wanted or read so far. */
void st_frozen_copy(struct st_frozen *frozen);

/*
 * The same, and then the pages that the changes since the last copy seem to point at. So a reader
 * that follows pointers, and has been over the last copy, will seldom miss a page of this one.
 */
void st_frozen_copy_changes(struct st_frozen *frozen);

/* The page at an address that is aligned to one, or NULL. It lasts until the next copy. */
const uint8_t *st_frozen_page(void *context, uint64_t runtime_addr);

/* Its context is the one that st_frozen_page takes. */
struct st_memory st_frozen_memory(struct st_frozen *frozen);

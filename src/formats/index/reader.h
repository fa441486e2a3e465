/*
 * An open index. Opening reads its root; each other part is read and checked on first use.
 *
 * Lookups follow a table's numbers without checks, so parts are copied out of the file before they
 * are checked: nothing that is written to the file later can reach them.
 */
#pragma once

#include "formats/elf/elf.h"
#include "formats/index/format.h"
#include "table/pool.h"

/* An index up to this size is checked whole when it is opened. */
#define ST_INDEX_CHECKED_WHOLE (4 * ST_MIB)

struct st_index {
    struct st_reader reader; /* a unit's key is its part's offset */
    const struct st_file *file;
    enum st_grade grade;
    uint64_t flags; /* of enum st_index_flags */
    struct st_build_id build_id;
    struct st_layout layouts[ST_SPACES];
    struct st_elf *elf; /* headers only; NULL if the indexed file was not ELF */
    uint64_t least_image_base;
    struct st_content_checksums content; /* these two are zero without ST_INDEX_HAS_ORIGIN */

    uint64_t *parts; /* their offsets, and the last one's end */
    uint32_t part_count;
    struct st_packed claims[ST_TIERS];
    struct st_pool pool;
    struct st_lazy_section lost_strings;
    struct st_file no_content;  /* the file behind `elf` */
    struct st_reader *shadowed; /* the module's own reader, once the index stands in front */
};

ST_INLINE bool st_index_has_all_symbols(const struct st_index *index)
{
    return index->flags & ST_INDEX_HAS_ALL_SYMBOLS;
}

ST_INLINE bool st_index_says_more(const struct st_index *a, const struct st_index *b)
{
    return a->grade != b->grade ? a->grade > b->grade
                                : st_index_has_all_symbols(a) > st_index_has_all_symbols(b);
}

bool st_index_has_magic(const uint8_t *bytes, size_t size);

/* The file and the arena must outlive the result, which needs no closing. Errors name the file. */
struct st_index *st_index_open(const struct st_file *file, struct st_arena *arena,
                               struct st_error *err);

/* Checks every byte of an index's file. */
bool st_index_check_whole(const struct st_file *file, struct st_error *err);

/* Reads a part into the index's arena and checks it. *in leaves out the checksum. */
bool st_index_read_part(const struct st_index *index, uint64_t offset, uint64_t end,
                        struct st_cursor *in, struct st_error *err);

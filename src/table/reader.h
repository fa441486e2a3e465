/* What a format of debug data provides: a list of units, and a table for each on demand. */
#pragma once

#include "io/lazy_section.h"
#include "table/builder.h"
#include "table/cu_map.h"

/* Units come in two lists, so that a lookup need not pay for the ones that are hard to find. */
enum st_tier {
    ST_TIER_INDEXED,  /* those that the format's own index lists */
    ST_TIER_SEARCHED, /* the rest; asked for only when an address is in none of the first */
    ST_TIERS,
};

/* The making of one unit's table. */
struct st_cu_job {
    uint64_t key;
    struct st_layout layout;    /* the code that the unit owns */
    uint32_t zero_end;          /* see st_cu_map; 0 unless this unit owns address 0 */
    struct st_builder *builder; /* begun for this unit */
    void *scratch;              /* the reader's working memory for this thread */

    /* If there are any, the reader may make a table for these alone. See table/sparse.h. */
    const uint64_t *points;
    size_t point_count;
};

struct st_reader;

/* Threads call these side by side, each with a scratch of its own. Those marked may be NULL. */
struct st_reader_ops {
    size_t scratch_size;                 /* it starts zeroed */
    void (*free_scratch)(void *scratch); /* optional */

    /* Lists what it can, and warns of the rest. It fails only when memory is out. */
    bool (*list)(struct st_reader *reader, enum st_tier tier, struct st_listing *out);

    bool (*build)(struct st_reader *reader, const struct st_cu_job *job, struct st_table *table,
                  struct st_error *err);

    /* Optional: reads the units with keys in [from, to) in one go, before their jobs. */
    void (*fetch)(struct st_reader *reader, void *scratch, uint64_t from, uint64_t to);

    /* Optional: whether fetches are cheap only one at a time and in ascending order. */
    bool (*is_sequential)(const struct st_reader *reader);

    /* Optional: decompresses what the units below `to` will need, while others fetch them. */
    void (*warm_up)(struct st_reader *reader, uint64_t to);

    void (*close)(struct st_reader *reader); /* optional */
};

/* A format's own struct begins with this one. */
struct st_reader {
    const struct st_reader_ops *ops;
    const char *path; /* for messages */
    const struct st_module_code *code;
    struct st_arena *arena;
    const struct st_warner *warner;
    struct st_lazy_section
        *strings[ST_STRING_SOURCES]; /* what the tables refer to; NULL if unused */
    bool is_partial;                 /* it says less than the same program's DWARF would */
};

/* The string that a table refers to. It is empty if there is none. */
ST_INLINE struct st_slice st_reader_string(const struct st_reader *reader,
                                           const struct st_table *table, st_string_ref ref)
{
    uint64_t offset = ref >> ST_STRING_SOURCE_BITS;
    enum st_string_source source = ref & ((1U << ST_STRING_SOURCE_BITS) - 1);
    if (source == ST_STRINGS_OWN) {
        return st_slice_of(offset < table->strings_size ? table->strings + offset : NULL);
    }
    return reader->strings[source] ? st_lazy_section_string(reader->strings[source], offset)
                                   : (struct st_slice){0};
}

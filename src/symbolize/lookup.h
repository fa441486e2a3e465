/* The hot path: from addresses in modules to results. */
#pragma once

#include "module/module.h"

/* Queries go through each stage together, so that their cache misses overlap. */
#define ST_BLOCK 32

struct st_query {
    struct st_module *module; /* NULL if the address is in none */
    uint64_t elf_addr;
    const char *path;            /* without a module: what the result gets as its `module` */
    enum symtrail_reason reason; /* if not 0, the answer, and elf_addr means nothing */
};

/* The unit that owns a code offset, as far as the tiers that are listed so far can tell. */
struct st_owner {
    const struct st_units *units; /* NULL if no unit does, or if `is_unlisted` */
    uint32_t unit;
    uint32_t offset; /* in the unit's layout */
    enum st_tier tier;
    bool is_unlisted; /* `tier` must be listed first */
};

ST_INLINE struct st_owner st_module_owner(const struct st_module *module, uint32_t code_offset)
{
    for (enum st_tier tier = 0; tier < ST_TIERS; tier++) {
        const struct st_units *units =
            atomic_load_explicit(&module->tiers[tier], memory_order_acquire);
        if (ST_UNLIKELY(!units)) {
            return (struct st_owner){.tier = tier, .is_unlisted = true};
        }
        struct st_piece piece =
            units->map.pieces[st_address_index_find(&units->map.address_index, code_offset)];
        if (ST_LIKELY(piece.unit < units->map.unit_count)) {
            return (struct st_owner){units, piece.unit, code_offset - piece.shift, tier, false};
        }
    }
    return (struct st_owner){0};
}

enum st_block_status {
    ST_BLOCK_DONE,
    ST_BLOCK_COLD, /* some units have no table yet; the results are undefined */
    ST_BLOCK_OUT_OF_MEMORY,
};

/* Answers up to ST_BLOCK queries from the tables that are there. Any thread may call it. */
enum st_block_status st_lookup_block(const struct st_query *queries, size_t count,
                                     struct symtrail_result *results);

/* Names for ranges of 64-bit addresses that come from no file's tables: kallsyms and JIT maps. */
#pragma once

#include "base/text.h"
#include "base/vec.h"

struct st_named_range {
    uint64_t start;
    uint64_t end; /* equal to `start` for a name that owns no bytes, such as an alias */
    const struct st_text *name;
    uint32_t skipped; /* how far `start` lies past the address that the name stands for */
    uint32_t note;    /* the maker's own */
};

typedef ST_VEC(struct st_named_range) st_named_ranges;

/* Ranges that ascend and do not overlap. */
struct st_range_index {
    const struct st_named_range *ranges;
    const uint64_t *ends; /* of each range, for searching */
    size_t count;
};

/* Makes an index over the ranges. `ends` has room for their count. */
struct st_range_index st_range_index_make(const struct st_named_range *ranges, size_t count,
                                          uint64_t *ends);

/*
 * Sets places[i] to how many of the `total` ascending values are at most keys[i]. The searches
 * advance in step, so that none waits for another's load.
 */
ST_INLINE void st_search_together(const uint64_t *sorted, size_t total, const uint64_t *keys,
                                  size_t count, size_t *places)
{
    memset(places, 0, count * sizeof *places);
    for (size_t left = total + 1; left > 1; left -= left / 2) {
        const uint64_t *probe = sorted + left / 2 - 1;
        for (size_t i = 0; i < count; i++) {
            places[i] += left / 2 & -(size_t)(probe[places[i]] <= keys[i]);
        }
    }
}

/* The range at a place that a search of `ends` gave, if it holds the address; or NULL. */
ST_INLINE const struct st_named_range *st_range_at(const struct st_range_index *index, size_t place,
                                                   uint64_t address)
{
    bool holds = place < index->count && index->ranges[place].start <= address;
    return holds ? &index->ranges[place] : NULL;
}

/* Finds a name, and gives its address and the size of what is there. */
bool st_range_index_find(const struct st_range_index *index, struct st_slice name,
                         uint64_t *address, uint64_t *size);

/*
 * Appends `old` with `added` laid over it, in order. `added` may be in any order and overlap;
 * later ones win. False when memory is out.
 */
bool st_ranges_overlay(const struct st_range_index *old, const struct st_named_range *added,
                       size_t count, st_named_ranges *out);

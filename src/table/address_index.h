/*
 * The one search structure: which of a sorted set of starts does an offset follow?
 *
 * A directory divides the offsets into buckets of about eight starts. The bucket supplies the high
 * bits, so a start takes 16 bits, and one vector comparison searches a bucket without a branch.
 */
#pragma once

#include "base/arena.h"

#ifdef __SSE2__
#include <emmintrin.h>
#endif

#define ST_ADDRESS_INDEX_MAX_SHIFT 15
#define ST_STARTS_AT_ONCE 16

struct st_address_index {
    const uint32_t *directory; /* per bucket and one more: how many starts come before it */
    const uint16_t *lows;      /* per start: its distance from its bucket's beginning */
    uint32_t count;
    uint32_t shift; /* a bucket spans 1 << shift offsets */
};

/* `starts` ascend from 0 and are below `limit`, or there is just the one. False without memory. */
bool st_address_index_build(struct st_address_index *index, const uint32_t *starts, size_t count,
                            uint32_t limit, struct st_arena *arena);

ST_INLINE size_t st_address_index_directory_size(uint32_t limit, uint32_t shift)
{
    return (size_t)(limit >> shift) + 2;
}

/* How many of the `count` ascending values, ST_STARTS_AT_ONCE at most, are at most `low`. */
ST_INLINE uint32_t st_address_index_count_lows(const uint16_t *lows, uint32_t count, uint32_t low)
{
#ifdef __SSE2__
    /* Not _mm_set1_epi16: gcc spills its 16 bits and reloads 32, which stalls every search. */
    __m128i wanted = _mm_set1_epi32((int)(low * 0x10001));
    __m128i first = _mm_cmpgt_epi16(_mm_loadu_si128((const void *)lows), wanted);
    __m128i second = _mm_cmpgt_epi16(_mm_loadu_si128((const void *)(lows + 8)), wanted);
    unsigned greater = (unsigned)_mm_movemask_epi8(_mm_packs_epi16(first, second));
    return (uint32_t)__builtin_ctz(greater | 1U << count);
#else
    uint32_t at_most = 0;
    for (uint32_t i = 0; i < count; i++) {
        at_most += lows[i] <= low;
    }
    return at_most;
#endif
}

/* The index of the last start that is at most `offset`, which must be below the limit. */
ST_INLINE uint32_t st_address_index_find(const struct st_address_index *index, uint32_t offset)
{
    const uint32_t *bucket = &index->directory[offset >> index->shift];
    uint32_t low = offset & ((1U << index->shift) - 1);
    uint32_t first = bucket[0];
    uint32_t count = bucket[1] - first;
    while (ST_UNLIKELY(count > ST_STARTS_AT_ONCE)) {
        uint32_t half = count / 2;
        first += index->lows[first + half] <= low ? half : 0;
        count -= half;
    }
    return first + st_address_index_count_lows(index->lows + first, count, low) - 1;
}

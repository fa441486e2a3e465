#include "table/address_index.h"

#define STARTS_PER_BUCKET 8 /* at most, on average */

bool st_address_index_build(struct st_address_index *index, const uint32_t *starts, size_t count,
                            uint32_t limit, struct st_arena *arena)
{
    uint64_t bucket_span = (uint64_t)limit * STARTS_PER_BUCKET / count;
    uint32_t shift =
        (uint32_t)st_min(st_bit_width(bucket_span | 1) - 1, ST_ADDRESS_INDEX_MAX_SHIFT);
    size_t buckets = st_address_index_directory_size(limit, shift);

    /* One block, whose own padding takes the reads that run past the last start. */
    size_t size = buckets * sizeof(uint32_t) + (count + ST_STARTS_AT_ONCE) * sizeof(uint16_t);
    uint32_t *directory = st_arena_alloc(arena, size);
    if (!directory) {
        return false;
    }
    uint16_t *lows = (uint16_t *)(directory + buckets);

    for (size_t i = 0; i < count; i++) {
        lows[i] = (uint16_t)(starts[i] & ((1U << shift) - 1));
        directory[(starts[i] >> shift) + 1] = (uint32_t)i + 1;
    }
    uint32_t before = 0;
    for (size_t i = 1; i < buckets; i++) {
        before = directory[i] > before ? directory[i] : before;
        directory[i] = before;
    }

    *index = (struct st_address_index){directory, lows, (uint32_t)count, shift};
    return true;
}

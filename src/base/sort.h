/* Sorting without a comparison callback. */
#pragma once

#include "base/vec.h"

ST_INLINE uint64_t st_sort_item(uint32_t key, uint32_t payload)
{
    return (uint64_t)key << 32 | payload;
}

ST_INLINE uint32_t st_sort_key(uint64_t item)
{
    return (uint32_t)(item >> 32);
}

ST_INLINE uint32_t st_sort_payload(uint64_t item)
{
    return (uint32_t)item;
}

/*
 * Sorts items made by st_sort_item by key, in linear time; equal keys keep their order.
 * `spare` is working room, and the two arrays may trade places. False when memory is out.
 */
bool st_sort_items(st_u64s *items, st_u64s *spare);

/* Sorts whole values, and drops the repeats. */
void st_sort_unique(st_u64s *values);

/* The number of sorted values that are at most `value`. */
size_t st_count_at_most(const uint64_t *sorted, size_t count, uint64_t value);

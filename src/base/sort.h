/* Sorting, mostly without a comparison callback, and searching what is sorted. */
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

/* qsort for a vector, which may be empty. */
#define st_vec_sort(vec, compare)                                                                  \
    ((vec)->count > 1 ? qsort((void *)(vec)->items, (vec)->count, sizeof *(vec)->items, compare)   \
                      : (void)0)

void st_sort_by_u64(void *items, size_t count, size_t item_size, size_t field_offset);

/* Sorts a vector of structs by a uint64_t field, ascending. */
#define st_vec_sort_by(vec, field)                                                                 \
    st_sort_by_u64((vec)->items, (vec)->count, sizeof *(vec)->items,                               \
                   _Generic((vec)->items->field, uint64_t                                          \
                            : offsetof(__typeof__(*(vec)->items), field)))

/* The first index below `count` at which `condition`, a test of `index`, is false; or `count`. It
 * must be true for all before that one, and for none after. */
#define ST_PARTITION_POINT(index, count, condition)                                                \
    ({                                                                                             \
        size_t st_low = 0;                                                                         \
        for (size_t st_high = (count); st_low < st_high;) {                                        \
            size_t index = st_low + (st_high - st_low) / 2;                                        \
            if (condition) {                                                                       \
                st_low = index + 1;                                                                \
            } else {                                                                               \
                st_high = index;                                                                   \
            }                                                                                      \
        }                                                                                          \
        st_low;                                                                                    \
    })

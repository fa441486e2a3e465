/* Turning ranges that nest or overlap into segments, which do not. */
#pragma once

#include "base/vec.h"

struct st_range {
    uint32_t start;
    uint32_t end;   /* above start, and at most ST_LAYOUT_LIMIT */
    uint32_t value; /* not 0 */
};

typedef ST_VEC(struct st_range) st_ranges;

/*
 * From starts[i] up to starts[i + 1], the value is values[i], or 0 where there is no range.
 * The first start is 0, and UINT32_MAX follows the last. A zeroed struct is ready for use.
 */
struct st_flat {
    st_u32s starts;
    st_u32s values;

    /* Working room. */
    st_u64s order;
    st_u64s spare;
    st_ranges open;
};

/* Where ranges overlap, the greatest value wins. False when memory is out. */
bool st_flatten(struct st_flat *flat, const st_ranges *ranges, uint32_t limit);

/* The index of the segment that holds `offset`. */
size_t st_flat_find(const struct st_flat *flat, uint32_t offset);

void st_flat_free(struct st_flat *flat);

/* Whether a range holds any of the points, which ascend. There is at least one. */
ST_INLINE bool st_holds_point(const st_u32s *points, uint32_t start, uint32_t end)
{
    const uint32_t *point = points->items;
    for (size_t left = points->count; left > 1; left -= left / 2) {
        point += point[left / 2] < end ? left / 2 : 0;
    }
    return (*point >= start) & (*point < end);
}

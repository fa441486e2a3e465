/* A counter for each step or branch of code that is still growing. */
#pragma once

#include <string.h>

#include "base/vec.h"

/* Adds zeros until there are `count`. False when memory is out. */
ST_INLINE bool st_counters_cover(st_u64s *counters, size_t count)
{
    size_t extra = count - st_min(count, counters->count);
    if (!st_vec_reserve(counters, extra)) {
        return false;
    }
    memset(counters->items + counters->count, 0, extra * sizeof *counters->items);
    counters->count += extra;
    return true;
}

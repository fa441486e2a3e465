#include "table/named_ranges.h"

struct st_range_index st_range_index_make(const struct st_named_range *ranges, size_t count,
                                          uint64_t *ends)
{
    for (size_t i = 0; i < count; i++) {
        ends[i] = ranges[i].end;
    }
    return (struct st_range_index){ranges, ends, count};
}

bool st_range_index_find(const struct st_range_index *index, struct st_slice name,
                         uint64_t *address, uint64_t *size)
{
    for (size_t i = 0; i < index->count; i++) {
        const struct st_named_range *range = &index->ranges[i];
        if (range->skipped == 0 && st_slice_equal(st_text_slice(range->name), name)) {
            uint64_t start = range->start;
            while (range + 1 < index->ranges + index->count &&
                   range[1].start - range[1].skipped == start) {
                range++;
            }
            *address = start;
            *size = range->end - start;
            return true;
        }
    }
    return false;
}

static bool add_part(st_named_ranges *out, struct st_named_range range, uint64_t from, uint64_t to)
{
    if (range.start == range.end) {
        return range.start < from || st_vec_push(out, range);
    }
    from = st_max(from, range.start);
    range.skipped += (uint32_t)(from - range.start);
    range.start = from;
    range.end = st_min(to, range.end);
    return range.start >= range.end || st_vec_push(out, range);
}

/* Both lists ascend and have no overlaps of their own. */
static bool merge(const struct st_named_range *under, size_t under_count,
                  const st_named_ranges *over, st_named_ranges *out)
{
    size_t next = 0;
    uint64_t gap_start = 0;
    for (size_t i = 0; i <= over->count; i++) {
        uint64_t gap_end = i < over->count ? over->items[i].start : UINT64_MAX;
        for (; next < under_count && under[next].start < gap_end; next++) {
            if (!add_part(out, under[next], gap_start, gap_end)) {
                return false;
            }
            if (under[next].end > gap_end) {
                break; /* its rest may show in a later gap */
            }
        }
        if (i < over->count && !st_vec_push(out, over->items[i])) {
            return false;
        }
        gap_start = i < over->count ? over->items[i].end : 0;
    }
    return true;
}

/* The depth is the logarithm of the count. NOLINTNEXTLINE(misc-no-recursion) */
static bool flatten(const struct st_named_range *ranges, size_t count, st_named_ranges *out)
{
    size_t in_order = st_min(count, 1);
    while (in_order < count && ranges[in_order - 1].end <= ranges[in_order].start) {
        in_order++;
    }
    if (in_order == count) {
        return merge(ranges, count, &(st_named_ranges){0}, out);
    }

    ST_AUTO_FREE st_named_ranges under = {0};
    ST_AUTO_FREE st_named_ranges over = {0};
    return flatten(ranges, count / 2, &under) &&
           flatten(ranges + count / 2, count - count / 2, &over) &&
           merge(under.items, under.count, &over, out);
}

bool st_ranges_overlay(const struct st_range_index *old, const struct st_named_range *added,
                       size_t count, st_named_ranges *out)
{
    ST_AUTO_FREE st_named_ranges over = {0};
    return flatten(added, count, &over) && merge(old->ranges, old->count, &over, out);
}

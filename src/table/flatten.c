#include "table/flatten.h"

#include <string.h>

#include "base/sort.h"

/* A range under this many others is dropped, which keeps any input's cost linear. */
#define MAX_RANGES_ABOVE 4096

struct range_sweep {
    uint32_t *starts;
    uint32_t *values;
    size_t last;          /* the index of the newest segment */
    struct st_range *top; /* of the open ranges, which ascend by value from a sentinel */
};

ST_INLINE void emit(struct range_sweep *sweep, uint32_t start, uint32_t value)
{
    sweep->last += sweep->starts[sweep->last] != start;
    sweep->starts[sweep->last] = start;
    sweep->values[sweep->last] = value;
}

ST_INLINE void close_up_to(struct range_sweep *sweep, uint32_t offset)
{
    while (sweep->top->end <= offset) {
        uint32_t end = sweep->top->end;
        do {
            sweep->top--;
        } while (sweep->top->end <= end);
        emit(sweep, end, sweep->top->value);
    }
}

/* Inserts a range that a greater one hides for now, and returns the new top. */
static struct st_range *open_beneath(struct st_range *top, const struct st_range *range)
{
    struct st_range *below = top;
    while (below->value > range->value) {
        if (below->end >= range->end || top - below >= MAX_RANGES_ABOVE) {
            return top; /* it would never show */
        }
        below--;
    }
    memmove(below + 2, below + 1, (size_t)(top - below) * sizeof *top);
    below[1] = *range;
    return top + 1;
}

static bool sort_by_start(struct st_flat *flat, const st_ranges *ranges)
{
    if (!st_vec_resize(&flat->order, ranges->count)) {
        return false;
    }
    for (size_t i = 0; i < ranges->count; i++) {
        flat->order.items[i] = st_sort_item(ranges->items[i].start, (uint32_t)i);
    }
    return st_sort_items(&flat->order, &flat->spare);
}

/* Drops the segments that change nothing or start at the limit, and returns how many are left. */
static size_t compact(const struct range_sweep *sweep, uint32_t limit)
{
    size_t kept = 1;
    uint32_t previous = sweep->values[0];
    for (size_t i = 1; i <= sweep->last; i++) {
        uint32_t start = sweep->starts[i];
        uint32_t value = sweep->values[i];
        sweep->starts[kept] = start;
        sweep->values[kept] = value;
        kept += (size_t)((value != previous) & (start < limit));
        previous = value;
    }
    return kept;
}

bool st_flatten(struct st_flat *flat, const st_ranges *ranges, uint32_t limit)
{
    size_t most_segments = 2 * ranges->count + 2;
    if (most_segments > UINT32_MAX || !sort_by_start(flat, ranges) ||
        !st_vec_resize(&flat->starts, most_segments) ||
        !st_vec_resize(&flat->values, most_segments) ||
        !st_vec_resize(&flat->open, ranges->count + 1)) {
        return false;
    }

    struct range_sweep sweep = {flat->starts.items, flat->values.items, 0, flat->open.items};
    *sweep.top = (struct st_range){.end = UINT32_MAX};
    sweep.starts[0] = sweep.values[0] = 0;
    for (size_t i = 0; i < ranges->count; i++) {
        const struct st_range *range = &ranges->items[st_sort_payload(flat->order.items[i])];
        close_up_to(&sweep, range->start);
        if (ST_LIKELY(range->value >= sweep.top->value)) {
            *++sweep.top = *range;
            emit(&sweep, range->start, range->value);
        } else {
            sweep.top = open_beneath(sweep.top, range);
        }
    }
    close_up_to(&sweep, UINT32_MAX - 1);

    flat->starts.count = flat->values.count = compact(&sweep, limit);
    flat->starts.items[flat->starts.count] = UINT32_MAX;
    return true;
}

size_t st_flat_find(const struct st_flat *flat, uint32_t offset)
{
    size_t step = 0;
    for (size_t left = flat->starts.count; left > 1; left -= left / 2) {
        step += flat->starts.items[step + left / 2] <= offset ? left / 2 : 0;
    }
    return step;
}

void st_flat_free(struct st_flat *flat)
{
    st_vec_free(&flat->starts);
    st_vec_free(&flat->values);
    st_vec_free(&flat->order);
    st_vec_free(&flat->spare);
    st_vec_free(&flat->open);
}

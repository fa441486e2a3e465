#include "table/symbols.h"

#include "base/sort.h"
#include "table/flatten.h"

/* Orders symbols of one start so that the one that names their first byte is last. */
static int compare_at_one_start(const void *left, const void *right, void *context)
{
    const struct st_symbol *symbols = context;
    uint32_t left_index = st_sort_payload(*(const uint64_t *)left);
    uint32_t right_index = st_sort_payload(*(const uint64_t *)right);
    const struct st_symbol *a = &symbols[left_index];
    const struct st_symbol *b = &symbols[right_index];

    if ((a->flags ^ b->flags) & ST_SYMBOL_UNSIZED) {
        return a->flags & ST_SYMBOL_UNSIZED ? -1 : 1;
    }
    if (a->end != b->end) {
        return a->end > b->end ? -1 : 1;
    }
    if (a->rank != b->rank) {
        return a->rank < b->rank ? -1 : 1;
    }
    return left_index > right_index ? -1 : 1;
}

static void order_group(uint64_t *group, size_t count, const struct st_symbol *symbols)
{
    if (count > 2) {
        qsort_r(group, count, sizeof *group, compare_at_one_start, (void *)symbols);
    } else if (count == 2 && compare_at_one_start(&group[0], &group[1], (void *)symbols) > 0) {
        uint64_t first = group[0];
        group[0] = group[1];
        group[1] = first;
    }
}

static bool sort_symbols(const st_symbols *symbols, struct st_flat *room, struct st_symbol *sorted)
{
    size_t count = symbols->count;
    if (!st_vec_resize(&room->order, count)) {
        return false;
    }
    for (size_t i = 0; i < count; i++) {
        room->order.items[i] = st_sort_item(symbols->items[i].start, (uint32_t)i);
    }
    if (!st_sort_items(&room->order, &room->spare)) {
        return false;
    }

    uint64_t *order = room->order.items;
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && st_sort_key(order[end]) == st_sort_key(order[first])) {
            end++;
        }
        order_group(order + first, end - first, symbols->items);
    }
    for (size_t i = 0; i < count; i++) {
        sorted[i] = symbols->items[st_sort_payload(order[i])];
    }
    return true;
}

/* Lists the bytes that each of the sorted symbols may name, and ends the unsized ones. */
static bool list_ranges(struct st_symbol *symbols, size_t count, st_ranges *ranges)
{
    if (!st_vec_reserve(ranges, count)) {
        return false;
    }

    uint32_t sized_end = 0;
    size_t next_group = 0;
    for (size_t i = 0; i < count; i++) {
        struct st_symbol *symbol = &symbols[i];
        while (next_group < count && symbols[next_group].start == symbol->start) {
            next_group++;
        }
        uint32_t next_start = next_group < count ? symbols[next_group].start : UINT32_MAX;

        if (symbol->flags & ST_SYMBOL_UNSIZED) {
            bool shares_start = !(symbols[next_group - 1].flags & ST_SYMBOL_UNSIZED);
            bool is_hidden = shares_start || symbol->start < sized_end;
            symbol->end = is_hidden ? symbol->start : (uint32_t)st_min(symbol->end, next_start);
        } else {
            sized_end = (uint32_t)st_max(sized_end, symbol->end);
        }
        if (symbol->end <= next_start && symbol->end <= symbols[next_group - 1].end) {
            symbol->flags |= ST_SYMBOL_WHOLE;
        }
        if (symbol->end > symbol->start) {
            ranges->items[ranges->count++] =
                (struct st_range){symbol->start, symbol->end, (uint32_t)i + 1};
        }
    }
    return true;
}

bool st_symbol_table_build(struct st_symbol_table *table, const st_symbols *symbols, uint32_t limit,
                           struct st_arena *arena)
{
    ST_CLEANUP(st_flat_free) struct st_flat flat = {0};
    ST_AUTO_FREE st_ranges ranges = {0};
    struct st_symbol *sorted = st_arena_new(arena, struct st_symbol, symbols->count);
    bool ok = sorted && sort_symbols(symbols, &flat, sorted) &&
              list_ranges(sorted, symbols->count, &ranges) && st_flatten(&flat, &ranges, limit) &&
              st_address_index_build(&table->address_index, flat.starts.items, flat.starts.count,
                                     limit, arena);
    if (ok) {
        table->symbols = sorted;
        table->count = (uint32_t)symbols->count;
        table->numbers =
            st_arena_copy(arena, flat.values.items, flat.values.count * sizeof(uint32_t));
    }
    return ok && table->numbers;
}

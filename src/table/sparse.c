#include "table/sparse.h"

#include "base/sort.h"

void st_sparse_set(struct st_builder *draft, const uint64_t *items, size_t count)
{
    st_u64s *order = &draft->scope_steps.order;
    st_u32s *spots = &draft->spots;
    spots->count = 0;
    bool ok = st_vec_reserve(spots, count) && st_vec_resize(order, count);
    for (size_t i = 0; ok && i < count; i++) {
        order->items[i] = st_sort_item(st_sort_payload(items[i]), 0);
    }
    if (!ok || !st_sort_items(order, &draft->scope_steps.spare)) {
        draft->out_of_memory = true;
        return;
    }

    for (size_t i = 0; i < count; i++) {
        if (i == 0 || order->items[i] != order->items[i - 1]) {
            spots->items[spots->count++] = st_sort_key(order->items[i]);
        }
    }
}

/* Leaves one range of one byte for each spot. False if one is in no scope. */
static bool narrow_ranges(struct st_builder *draft)
{
    const struct st_flat *scopes = &draft->scope_steps;
    draft->ranges.count = 0;
    ST_VEC_EACH (spot, &draft->spots) {
        uint32_t scope = scopes->values.items[st_flat_find(scopes, *spot)];
        if (scope == 0) {
            return false;
        }
        st_builder_add_range(draft, *spot, *spot + 1, scope);
    }
    return true;
}

/* Leaves one sequence of one byte for each spot that has a line. */
static void narrow_rows(struct st_builder *draft)
{
    if (!st_vec_reserve(&draft->rows, 2 * draft->spots.count)) {
        draft->out_of_memory = true;
        return;
    }

    struct st_builder_row *kept = draft->rows.items + draft->rows.count;
    size_t count = 0;
    ST_VEC_EACH (spot, &draft->spots) {
        const struct st_builder_row *row = st_builder_row_at(draft, *spot);
        if (row) {
            kept[count] = *row;
            kept[count++].start = *spot;
            kept[count++] = (struct st_builder_row){.start = *spot + 1};
        }
    }

    memmove(draft->rows.items, kept, count * sizeof *kept);
    draft->sequences.count = 0;
    for (draft->rows.count = 0; draft->rows.count < count;) {
        draft->rows.count += 2;
        st_builder_end_sequence(draft, draft->rows.count - 2, 0, 0);
    }
}

bool st_sparse_narrow(struct st_builder *draft)
{
    /* Twins are told apart by the function at their start, which need not hold a spot. */
    if (draft->has_twins || !narrow_ranges(draft)) {
        draft->spots.count = 0;
        return false;
    }
    narrow_rows(draft);
    return true;
}

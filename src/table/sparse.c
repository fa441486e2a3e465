#include "table/sparse.h"

#include "base/sort.h"

void st_sparse_set(struct st_builder *builder, const uint64_t *items, size_t count)
{
    st_u64s *order = &builder->scope_segments.order;
    st_u32s *points = &builder->points;
    points->count = 0;
    bool ok = st_vec_reserve(points, count) && st_vec_resize(order, count);
    for (size_t i = 0; ok && i < count; i++) {
        order->items[i] = st_sort_item(st_sort_payload(items[i]), 0);
    }
    if (!ok || !st_sort_items(order, &builder->scope_segments.spare)) {
        builder->out_of_memory = true;
        return;
    }

    for (size_t i = 0; i < count; i++) {
        if (i == 0 || order->items[i] != order->items[i - 1]) {
            points->items[points->count++] = st_sort_key(order->items[i]);
        }
    }
}

/* Leaves one range of one byte for each point. False if one is in no scope. */
static bool narrow_ranges(struct st_builder *builder)
{
    const struct st_flat *scopes = &builder->scope_segments;
    builder->ranges.count = 0;
    ST_VEC_EACH (point, &builder->points) {
        uint32_t scope = scopes->values.items[st_flat_find(scopes, *point)];
        if (scope == 0) {
            return false;
        }
        st_builder_add_range(builder, *point, *point + 1, scope);
    }
    return true;
}

/* Leaves one sequence of one byte for each point that has a line. */
static void narrow_rows(struct st_builder *builder)
{
    if (!st_vec_reserve(&builder->rows, 2 * builder->points.count)) {
        builder->out_of_memory = true;
        return;
    }

    struct st_builder_row *kept = builder->rows.items + builder->rows.count;
    size_t count = 0;
    ST_VEC_EACH (point, &builder->points) {
        const struct st_builder_row *row = st_builder_row_at(builder, *point);
        if (row) {
            kept[count] = *row;
            kept[count++].start = *point;
            kept[count++] = (struct st_builder_row){.start = *point + 1};
        }
    }

    memmove(builder->rows.items, kept, count * sizeof *kept);
    builder->sequences.count = 0;
    for (builder->rows.count = 0; builder->rows.count < count;) {
        builder->rows.count += 2;
        st_builder_end_sequence(builder, builder->rows.count - 2, 0, 0);
    }
}

bool st_sparse_narrow(struct st_builder *builder)
{
    /* Twins are told apart by the function at their start, which need not hold a point. */
    if (builder->has_twins || !narrow_ranges(builder)) {
        builder->points.count = 0;
        return false;
    }
    narrow_rows(builder);
    return true;
}

/* The flat tables against the plainest possible models of them. */
#include "unit.h"

#include "base/sort.h"
#include "table/address_index.h"
#include "table/flatten.h"
#include "table/layout.h"
#include "table/packed.h"

#define ROUNDS 200

static void sorting_is_stable_and_whole(void **state)
{
    (void)state;
    st_u64s items = {0};
    st_u64s spare = {0};
    for (int round = 0; round < ROUNDS; round++) {
        uint32_t count = random_below(1U << random_below(13));
        uint64_t key_limit = 1ULL << random_below(33);
        uint64_t sum = 0;
        assert_true(st_vec_resize(&items, count));
        for (uint32_t i = 0; i < count; i++) {
            sum += items.items[i] = st_sort_item(random_below(key_limit), i);
        }

        assert_true(st_sort_items(&items, &spare));
        for (uint32_t i = 0; i < count; i++) {
            assert_true(i == 0 || items.items[i - 1] < items.items[i]);
            sum -= items.items[i];
        }
        assert_int_equal(sum, 0);
    }
    st_vec_free(&items);
    st_vec_free(&spare);
}

static void steps_find_the_last_start(void **state)
{
    (void)state;
    struct st_arena arena;
    st_arena_init(&arena);
    for (int round = 0; round < ROUNDS; round++) {
        /* Dense clusters with wide gaps between them, which crowds some buckets. */
        uint32_t starts[1001] = {0};
        uint32_t count = 1 + random_below(1000);
        uint32_t widest_gap = 1U << random_below(22);
        for (uint32_t i = 1; i <= count; i++) {
            starts[i] = starts[i - 1] + 1 + random_below(random_below(40) ? 3 : widest_gap);
        }

        struct st_address_index address_index;
        assert_true(st_address_index_build(&address_index, starts, count, starts[count], &arena));
        for (uint32_t i = 0; i < count; i++) {
            assert_int_equal(st_address_index_find(&address_index, starts[i]), i);
            assert_int_equal(st_address_index_find(&address_index, starts[i + 1] - 1), i);
        }
    }
    st_arena_free(&arena);
}

static void packed_columns_keep_their_values(void **state)
{
    (void)state;
    enum {
        COUNT = 20
    };
    struct st_arena arena;
    st_arena_init(&arena);
    for (int round = 0; round < ROUNDS; round++) {
        size_t columns = 1 + random_below(ST_PACKED_MAX_COLUMNS);
        uint64_t values[COUNT * ST_PACKED_MAX_COLUMNS];
        for (size_t column = 0; column < columns; column++) {
            uint64_t mask = (1ULL << random_below(ST_PACKED_MAX_WIDTH + 1)) - 1;
            for (size_t i = 0; i < COUNT; i++) {
                values[i * columns + column] = random_bits() & mask;
            }
        }

        struct st_packed table;
        assert_true(st_packed_build(&table, values, COUNT, columns, &arena));
        for (size_t i = 0; i < COUNT * columns; i++) {
            const uint8_t *record = st_packed_record(&table, (uint32_t)(i / columns));
            assert_int_equal(st_packed_get(&table, record, (unsigned)(i % columns)), values[i]);
        }
    }
    st_arena_free(&arena);
}

static void flattening_equals_painting(void **state)
{
    (void)state;
    enum {
        LIMIT = 300
    };
    struct st_flat flat = {0};
    st_ranges ranges = {0};
    for (int round = 0; round < 5 * ROUNDS; round++) {
        uint32_t painted[LIMIT] = {0};
        ranges.count = 0;
        for (uint32_t left = random_below(100); left > 0; left--) {
            struct st_range range = {.start = random_below(LIMIT), .value = 1 + random_below(50)};
            range.end = range.start + 1 + random_below(st_min(LIMIT - range.start, 60));
            assert_true(st_vec_push(&ranges, range));
            for (uint32_t at = range.start; at < range.end; at++) {
                painted[at] = (uint32_t)st_max(painted[at], range.value);
            }
        }

        assert_true(st_flatten(&flat, &ranges, LIMIT));
        for (uint32_t at = 0; at < LIMIT; at++) {
            assert_int_equal(flat.values.items[st_flat_find(&flat, at)], painted[at]);
        }
    }
    st_flat_free(&flat);
    st_vec_free(&ranges);
}

static void layouts_count_the_bytes_below(void **state)
{
    (void)state;
    enum {
        SPAN = 400,
        REGIONS = 12,
        LONGEST = 40
    };
    for (int round = 0; round < ROUNDS; round++) {
        uint64_t base = round % 2 ? 0 : UINT64_MAX - SPAN;
        bool is_held[SPAN] = {false};
        struct st_region regions[REGIONS];
        size_t count = random_below(REGIONS + 1);
        for (size_t i = 0; i < count; i++) {
            uint32_t start = random_below(SPAN - LONGEST);
            regions[i] = (struct st_region){base + start, 1 + random_below(LONGEST), 0};
            memset(is_held + start, true, regions[i].size);
        }

        struct st_layout layout;
        assert_true(st_layout_make(&layout, regions, count));
        struct st_span recent = st_layout_span(&layout, 0);
        uint32_t below = 0;
        for (uint32_t at = 0; at < SPAN; below += is_held[at++]) {
            uint32_t offset;
            assert_int_equal(st_layout_find(&layout, base + at, &offset), is_held[at]);
            assert_int_equal(offset, below);
            assert_int_equal(st_layout_clamp(&layout, &recent, base + at), below);
            assert_true(!is_held[at] || st_layout_address(&layout, offset) == base + at);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sorting_is_stable_and_whole),
        cmocka_unit_test(steps_find_the_last_start),
        cmocka_unit_test(packed_columns_keep_their_values),
        cmocka_unit_test(flattening_equals_painting),
        cmocka_unit_test(layouts_count_the_bytes_below),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

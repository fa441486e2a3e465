/* Laying ranges over each other, against a model that keeps an owner for each byte. */
#include "symbolize/address_space.h"
#include "table/named_ranges.h"
#include "unit.h"

#define SPAN 200
#define ROUNDS 200
#define MOST_ADDED 20

static uint64_t below(unsigned *seed, unsigned limit)
{
    return (uint64_t)rand_r(seed) % limit;
}

static void later_ranges_win(void **state)
{
    (void)state;
    unsigned seed = 1;
    uint64_t origins[2 * SPAN] = {0};
    st_named_ranges all = {0};
    for (int round = 0; round < ROUNDS; round++) {
        struct st_named_range added[MOST_ADDED];
        size_t count = below(&seed, MOST_ADDED);
        for (size_t i = 0; i < count; i++) {
            uint64_t start = 1 + below(&seed, SPAN);
            added[i] = (struct st_named_range){start, start + 1 + below(&seed, 30)};
            for (uint64_t at = start; at < added[i].end; at++) {
                origins[at] = start;
            }
        }
        st_named_ranges old = all;
        all = (st_named_ranges){0};
        assert_true(st_ranges_overlay(&(struct st_range_index){old.items, NULL, old.count}, added,
                                      count, &all));
        st_vec_free(&old);

        uint64_t ends[2 * SPAN];
        struct st_range_index index = st_range_index_make(all.items, all.count, ends);
        for (uint64_t at = 0; at < ST_COUNT(origins); at++) {
            size_t place;
            st_search_together(ends, index.count, &at, 1, &place);
            const struct st_named_range *range = st_range_at(&index, place, at);
            assert_int_equal(range ? range->start - range->skipped : 0, origins[at]);
        }
    }
    st_vec_free(&all);
}

static void later_mappings_win(void **state)
{
    (void)state;
    unsigned seed = 2;
    uint64_t offsets[2 * SPAN] = {0};
    struct st_error err;
    struct symtrail *symbolizer = symtrail_new(NULL, NULL);
    struct st_address_space *space = st_address_space_new(symbolizer, NULL, &err);
    for (int round = 0; round < ROUNDS; round++) {
        struct st_mapping mapping = {.start = below(&seed, SPAN), .path = st_slice_of("/lib.so")};
        mapping.end = mapping.start + 1 + below(&seed, 40);
        mapping.file_offset = 1 + below(&seed, 100000);
        assert_true(st_address_space_add(space, &mapping));
        for (uint64_t at = mapping.start; at < mapping.end; at++) {
            offsets[at] = at - mapping.start + mapping.file_offset;
        }
        for (uint64_t at = 0; at < ST_COUNT(offsets); at++) {
            struct st_vma vma = st_address_space_vma(space, at);
            assert_int_equal(vma.end ? at - vma.start + vma.file_offset : 0, offsets[at]);
        }
    }
    symtrail_close(&space->source);
    symtrail_free(symbolizer);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(later_ranges_win),
        cmocka_unit_test(later_mappings_win),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

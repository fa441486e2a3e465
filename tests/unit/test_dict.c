/* The map that compares its keys. */
#include "unit.h"

#include "base/dict.h"

/* So many keys share a 32-bit hash in about 40 pairs. */
#define KEY_COUNT 600000

static void keys_with_one_hash_keep_their_own_values(void **state)
{
    (void)state;
    struct st_dict dict = {0};
    for (uint64_t key = 0; key < KEY_COUNT; key++) {
        assert_true(st_dict_put(&dict, ST_KEY(st_key_of(key)), key + 1));
    }
    assert_int_equal(dict.count, KEY_COUNT);

    for (uint64_t key = 0; key < KEY_COUNT; key++) {
        assert_int_equal(st_dict_get(&dict, ST_KEY(st_key_of(key))), key + 1);
    }
    st_dict_free(&dict);
}

static void a_key_is_its_parts(void **state)
{
    (void)state;
    struct st_dict dict = {0};
    struct st_slice none = {0};
    assert_true(st_dict_put(&dict, ST_KEY(st_slice_of("ab"), st_slice_of("c")), 1));
    assert_true(st_dict_put(&dict, ST_KEY(st_slice_of("abc"), none), 2));
    assert_true(st_dict_put(&dict, ST_KEY(st_slice_of("abc"), st_slice_of("")), 3));

    assert_int_equal(st_dict_get(&dict, ST_KEY(st_slice_of("ab"), st_slice_of("c"))), 1);
    assert_int_equal(st_dict_get(&dict, ST_KEY(st_slice_of("abc"), none)), 3);
    assert_int_equal(st_dict_get(&dict, ST_KEY(st_slice_of("a"), st_slice_of("bc"))), 0);
    assert_int_equal(st_dict_get(&dict, ST_KEY(st_slice_of("abc"))), 0);
    st_dict_free(&dict);
}

static void flipped_bits_do_not_cancel_in_a_hash(void **state)
{
    (void)state;
    uint64_t words[2] = {random_bits(), random_bits()};
    uint64_t flipped[2] = {words[0] ^ 1ULL << 63, words[1] ^ (1ULL << 63 | 1ULL << 34)};
    assert_int_not_equal(st_hash(st_key_of(words)), st_hash(st_key_of(flipped)));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(keys_with_one_hash_keep_their_own_values),
        cmocka_unit_test(a_key_is_its_parts),
        cmocka_unit_test(flipped_bits_do_not_cancel_in_a_hash),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* Numbers and names, in and out. */
#include "unit.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/scan.h"
#include "demangle/demangle.h"
#include "io/address_list.h"
#include "io/escape.h"

static void numbers_are_written_as_printf_writes_them(void **state)
{
    (void)state;
    struct st_buffer out = {0};
    for (uint64_t round = 0; round < 100000; round++) {
        uint64_t value = round < 20000 ? round : random_magnitude();
        unsigned digits = 1 + random_below(16);
        char expected[64];
        (void)snprintf(expected, sizeof expected, "%" PRIu64 " %0*" PRIx64, value, (int)digits,
                       value);

        st_buffer_clear(&out);
        st_put_decimal(&out, value);
        st_put_char(&out, ' ');
        st_put_hex(&out, value, digits);
        assert_string_equal(st_buffer_string(&out), expected);

        uint64_t decimal = 0;
        uint64_t hex = 0;
        struct st_slice in = st_buffer_slice(&out);
        assert_true(st_scan_decimal(&in, &decimal) && st_scan_literal(&in, " ") &&
                    st_scan_hex(&in, &hex));
        assert_true(decimal == value && hex == value && in.length == 0);
    }
    st_buffer_free(&out);
}

static void plain_lines_are_read_as_any_line_is(void **state)
{
    (void)state;
    st_u64s fast = {0};
    st_u64s slow = {0};
    for (int round = 0; round < 100000; round++) {
        char line[64] = {0};
        int length =
            snprintf(line, sizeof line, round % 2 ? "%s%0*" PRIx64 "\n" : "%s%0*" PRIX64 "\n",
                     random_below(2) ? "0x" : "", (int)random_below(17), random_magnitude());
        bool is_changed = random_below(2);
        if (is_changed) {
            line[random_below((uint32_t)length)] = (char)random_below(256);
        }

        struct st_slice text = {line, sizeof line};
        struct st_error err;
        fast.count = slow.count = 0;
        if (st_take_plain_addresses(&text, 1, &fast) == 0) {
            assert_true(is_changed && text.text == line);
            continue;
        }
        struct st_slice taken = {line, (size_t)(text.text - line) - 1};
        assert_true(text.text[-1] == '\n' && st_parse_address_line(taken, &slow, &err));
        assert_true(slow.count == 1 && slow.items[0] == fast.items[0]);
    }
    st_vec_free(&fast);
    st_vec_free(&slow);
}

/* The examples of DWARF 5, tables 7.7 and 7.8. */
static void leb128_examples(void **state)
{
    (void)state;
    static const uint8_t bytes[18 + ST_SLACK] = {2,    127,  0x80, 1,    0xb9, 100,
                                                 0x7e, 0xff, 0,    0x81, 0x7f, 0x80,
                                                 0x7f, 0xff, 0x7e, 0x80, 0x80, 0x80};
    static const uint64_t unsigned_values[] = {2, 127, 128, 12857};
    static const int64_t signed_values[] = {-2, 127, -127, -128, -129};
    struct st_cursor in = st_cursor_over(bytes, 18, false);
    for (size_t i = 0; i < ST_COUNT(unsigned_values); i++) {
        assert_int_equal(st_read_uleb(&in), unsigned_values[i]);
    }
    for (size_t i = 0; i < ST_COUNT(signed_values); i++) {
        assert_true(st_read_sleb(&in) == signed_values[i]);
    }

    assert_false(in.failed);
    st_read_uleb(&in); /* it has no end */
    assert_true(in.failed);
    assert_int_equal(st_read_u32(&in), 0);
}

static void a_special_byte_is_noticed_at_any_place(void **state)
{
    (void)state;
    struct st_arena arena;
    st_arena_init(&arena);
    for (size_t length = 1; length < 50; length++) {
        for (size_t at = 0; at < length; at++) {
            char name[50];
            memset(name, 'a', sizeof name);
            struct st_slice slice = {name, length};
            assert_true(st_text_new(&arena, slice)->is_plain);
            name[at] = "\n\"\\\x7f\xc3"[(at + length) % 5];
            assert_false(st_text_new(&arena, slice)->is_plain);
        }
    }
    st_arena_free(&arena);
}

static void check_demangled(const char *name, const char *expected)
{
    struct st_demangling how = st_demangling_default();
    struct st_buffer out = {0};
    assert_int_equal(st_demangle(&how, st_slice_of(name), &out), expected != NULL);
    assert_string_equal(st_buffer_string(&out), expected ? expected : "");
    st_buffer_free(&out);
}

static void names_keep_versions_and_decode_letters(void **state)
{
    (void)state;
    check_demangled("_Z1fi@@V_1", "f(int)@@V_1");
    check_demangled("_ZN1a20b$LT$$ue9$..c$C$$GT$17h0123456789abcdefE", "a::b<\xc3\xa9::c,>");
    check_demangled("_Zebra", NULL);
    check_demangled("_R", NULL);
}

static void long_names_are_demangled_and_bombs_are_not(void **state)
{
    (void)state;
    struct st_buffer name = {0};
    struct st_buffer expected = {0};
    st_put(&name, "_Z30000");
    st_put_repeated(&name, 'f', 30000);
    st_put(&name, "v");
    st_put_repeated(&expected, 'f', 30000);
    st_put(&expected, "()");
    check_demangled(st_buffer_string(&name), st_buffer_string(&expected));

    /* Nesting as deep as the longest name allows. */
    st_buffer_clear(&name);
    st_put(&name, "_Z1f");
    st_put_repeated(&name, 'P', ST_MAX_MANGLED - 5);
    st_put(&name, "i");
    check_demangled(st_buffer_string(&name), NULL);

    /* Each parameter is a pair of the one before, so the text doubles 30 times. */
    st_buffer_clear(&name);
    st_put(&name, "_Z1f1pIiiE");
    for (const char *digit = "0123456789ABCDEFGHIJKLMNOPQRST"; *digit; digit++) {
        st_put_format(&name, "S_IS%c_S%c_E", *digit, *digit);
    }
    check_demangled(st_buffer_string(&name), NULL);
    st_buffer_free(&name);
    st_buffer_free(&expected);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(numbers_are_written_as_printf_writes_them),
        cmocka_unit_test(plain_lines_are_read_as_any_line_is),
        cmocka_unit_test(leb128_examples),
        cmocka_unit_test(a_special_byte_is_noticed_at_any_place),
        cmocka_unit_test(names_keep_versions_and_decode_letters),
        cmocka_unit_test(long_names_are_demangled_and_bombs_are_not),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

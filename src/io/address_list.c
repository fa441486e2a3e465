#include "io/address_list.h"

#include "base/scan.h"

#define LONGEST_QUOTE 40
#define LONGEST_PLAIN_LINE (sizeof "0x0123456789abcdef")
#define EACH_BYTE 0x0101010101010101ULL
#define HIGH_BITS (0x80 * EACH_BYTE)

static bool take_separator(struct st_slice *in)
{
    static const char *const wide[] = {"\xc2\xa0", "\xef\xbb\xbf"}; /* no-break space, BOM */
    if (in->text[0] != '\0' && strchr(" \t\r\f\x1a,;\"'[]<>", in->text[0])) {
        st_scan_drop(in, 1);
        return true;
    }
    return st_scan_colour(in) || st_scan_literal(in, wide[0]) || st_scan_literal(in, wide[1]);
}

static bool explain(struct st_slice rest, struct st_error *err)
{
    struct st_slice word = st_scan_word(&rest);
    struct st_slice digits = word;
    (void)(st_scan_literal(&digits, "0x") || st_scan_literal(&digits, "0X"));
    bool is_hex = digits.length > 0;
    for (size_t i = 0; i < digits.length; i++) {
        is_hex &= st_is_hex_digit(digits.text[i]);
    }
    return st_fail(err, "'%.*s%s' %s", (int)st_min(word.length, LONGEST_QUOTE), word.text,
                   word.length > LONGEST_QUOTE ? "..." : "",
                   is_hex ? "has more than 64 bits" : "is not a hexadecimal address");
}

bool st_parse_address_line(struct st_slice line, st_u64s *out, struct st_error *err)
{
    size_t count_before = out->count;
    while (line.length > 0 && line.text[0] != '#') {
        struct st_slice word = line;
        uint64_t address;
        if (st_scan_hex(&line, &address) && (line.length == 0 || take_separator(&line))) {
            if (!st_vec_push(out, address)) {
                return st_fail_memory(err);
            }
        } else if (line.text != word.text || !take_separator(&line)) {
            out->count = count_before;
            return explain(word, err);
        }
    }
    return true;
}

/* The high bit of each byte that is in the range. No byte of `word` has its own high bit set. */
ST_INLINE uint64_t bytes_between(uint64_t word, uint8_t first, uint8_t last)
{
    return (word + (0x80U - first) * EACH_BYTE) & ~(word + (0x7fU - last) * EACH_BYTE) & HIGH_BITS;
}

/* Shifts up to eight digits into the number at once, and returns how many. */
ST_INLINE unsigned shift_in_digits(const char *text, uint64_t *number)
{
    uint64_t word = st_load64((const uint8_t *)text, false);
    uint64_t ascii = word & ~HIGH_BITS;
    uint64_t letters = bytes_between(ascii | 0x20 * EACH_BYTE, 'a', 'f');
    uint64_t others = (~(letters | bytes_between(ascii, '0', '9')) | word) & HIGH_BITS;
    unsigned count = others ? (unsigned)__builtin_ctzll(others) / 8 : 8;

    uint64_t digits = __builtin_bswap64((word & 0x0f * EACH_BYTE) + (letters >> 7) * 9);
    digits = (digits | digits >> 4) & 0x00ff00ff00ff00ff;
    digits = (digits | digits >> 8) & 0x0000ffff0000ffff;
    digits = (digits | digits >> 16) & 0xffffffff;
    *number = *number << (4 * count) | digits >> (32 - 4 * count);
    return count;
}

size_t st_take_plain_addresses(struct st_slice *text, size_t most, st_u64s *out)
{
    most = st_min(most, text->length / 2);
    if (!st_vec_reserve(out, most)) {
        return 0;
    }

    uint64_t *addresses = out->items + out->count;
    struct st_slice rest = *text;
    size_t taken = 0;
    for (; taken < most && rest.length >= LONGEST_PLAIN_LINE; taken++) {
        const char *digits = rest.text + (memcmp(rest.text, "0x", 2) == 0 ? 2 : 0);
        uint64_t address = 0;
        unsigned count = shift_in_digits(digits, &address);
        if (count == 8) {
            count += shift_in_digits(digits + 8, &address);
        }
        if (count == 0 || digits[count] != '\n') {
            break;
        }
        addresses[taken] = address;
        st_scan_drop(&rest, (size_t)(digits - rest.text) + count + 1);
    }
    *text = rest;
    out->count += taken;
    return taken;
}

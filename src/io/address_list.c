#include "io/address_list.h"

#include "base/scan.h"

#define LONGEST_QUOTE 40
#define LONGEST_PLAIN_LINE (sizeof "0x0123456789abcdef")

static bool take_separator(struct st_slice *in)
{
    static const char *const wide[] = {"\xc2\xa0", "\xef\xbb\xbf"}; /* no-break space, BOM */
    if (in->text[0] != '\0' && strchr(" \t\r\f\x1a,;\"'[]<>", in->text[0])) {
        st_scan_drop(in, 1);
        return true;
    }
    return st_scan_colour(in) || st_scan_literal(in, wide[0]) || st_scan_literal(in, wide[1]);
}

/* ESP-IDF prints each frame as "0xPC:0xSP". */
static bool take_address(struct st_slice *in, uint64_t *address)
{
    uint64_t stack_pointer;
    bool has_mark = st_slice_starts(*in, "0x");
    if (!st_scan_hex(in, address)) {
        return false;
    }
    return !(has_mark && st_scan_literal(in, ":0x")) || st_scan_hex(in, &stack_pointer);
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
        if (take_address(&line, &address) && (line.length == 0 || take_separator(&line))) {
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
        unsigned count = st_scan_hex_digits(&(struct st_slice){digits, 8}, &address);
        if (count == 8) {
            count += st_scan_hex_digits(&(struct st_slice){digits + 8, 8}, &address);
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

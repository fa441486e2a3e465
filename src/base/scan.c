#include "base/scan.h"

const uint8_t st_hex_digits[256] = {
    ['0'] = 1,  ['1'] = 2,  ['2'] = 3,  ['3'] = 4,  ['4'] = 5,  ['5'] = 6,  ['6'] = 7,  ['7'] = 8,
    ['8'] = 9,  ['9'] = 10, ['a'] = 11, ['b'] = 12, ['c'] = 13, ['d'] = 14, ['e'] = 15, ['f'] = 16,
    ['A'] = 11, ['B'] = 12, ['C'] = 13, ['D'] = 14, ['E'] = 15, ['F'] = 16,
};

struct st_slice st_scan_until(struct st_slice *in, char separator)
{
    const char *found = in->length ? memchr(in->text, separator, in->length) : NULL;
    struct st_slice before = {in->text, found ? (size_t)(found - in->text) : in->length};
    st_scan_drop(in, before.length + (found != NULL));
    return before;
}

bool st_scan_hex(struct st_slice *in, uint64_t *value)
{
    const char *text = in->text;
    bool prefixed =
        in->length > 2 && text[0] == '0' && (text[1] | 0x20) == 'x' && st_is_hex_digit(text[2]);
    size_t first = prefixed ? 2 : 0;

    uint64_t number = 0;
    uint64_t lost = 0;
    struct st_slice rest = *in;
    st_scan_drop(&rest, first);
    while (rest.length >= 8 && number >> 32 == 0 && st_scan_hex_digits(&rest, &number) == 8) {
    }
    for (; rest.length && st_is_hex_digit(rest.text[0]); st_scan_drop(&rest, 1)) {
        lost |= number >> 60;
        number = number << 4 | (st_hex_digits[(uint8_t)rest.text[0]] - 1U);
    }
    if (rest.length == in->length - first || lost) {
        return false;
    }
    *value = number;
    *in = rest;
    return true;
}

bool st_scan_colour(struct st_slice *in)
{
    /* `tput sgr0` begins by choosing ASCII (ECMA-35, 14.3). */
    if (!st_slice_starts(*in, "\x1b[")) {
        return st_scan_literal(in, "\x1b(B");
    }

    /* ECMA-48, 5.4: parameter and intermediate bytes, then one final byte. */
    size_t at = 2;
    while (at < in->length && in->text[at] >= 0x20 && in->text[at] < 0x40) {
        at++;
    }
    if (at == in->length || in->text[at] < 0x40 || in->text[at] > 0x7e) {
        return false;
    }
    st_scan_drop(in, at + 1);
    return true;
}

struct st_slice st_slice_trim(struct st_slice slice)
{
    st_scan_blanks(&slice);
    while (slice.length > 0 &&
           (st_is_blank(slice.text[slice.length - 1]) || slice.text[slice.length - 1] == '\r')) {
        slice.length--;
    }
    return slice;
}

bool st_is_word(struct st_slice slice, const char *word)
{
    return slice.length == strlen(word) && strncasecmp(slice.text, word, slice.length) == 0;
}

struct st_slice st_base_name(struct st_slice path)
{
    const char *slash = path.length ? memrchr(path.text, '/', path.length) : NULL;
    if (slash) {
        st_scan_drop(&path, (size_t)(slash + 1 - path.text));
    }
    return path;
}

size_t st_encode_utf8(uint8_t *to, uint32_t character)
{
    static const uint8_t first_marks[] = {0, 0xc0, 0xe0, 0xf0};
    unsigned more = (unsigned)(character >= 0x80) + (character >= 0x800) + (character >= 0x10000);
    to[0] = (uint8_t)(first_marks[more] | character >> (6 * more));
    for (unsigned i = 1; i <= more; i++) {
        to[i] = (uint8_t)(0x80 | ((character >> (6 * (more - i))) & 0x3f));
    }
    return more + 1;
}

/* Taking words and numbers off the front of a slice of text. */
#pragma once

#include "base/cursor.h"

/* A digit's value plus one for each byte that is a hexadecimal digit, else 0. */
extern const uint8_t st_hex_digits[256];

ST_INLINE bool st_is_hex_digit(char character)
{
    return st_hex_digits[(uint8_t)character] != 0;
}

ST_INLINE bool st_is_blank(char character)
{
    return character == ' ' || character == '\t';
}

ST_INLINE void st_scan_drop(struct st_slice *in, size_t count)
{
    in->text = count ? in->text + count : in->text; /* an empty slice's may be NULL */
    in->length -= count;
}

/* Takes `literal` if the text begins with it. */
ST_INLINE bool st_scan_literal(struct st_slice *in, const char *literal)
{
    bool found = st_slice_starts(*in, literal);
    st_scan_drop(in, found ? strlen(literal) : 0);
    return found;
}

ST_INLINE void st_scan_blanks(struct st_slice *in)
{
    while (in->length > 0 && st_is_blank(in->text[0])) {
        st_scan_drop(in, 1);
    }
}

/* Takes the blanks before a word, and the word. It is empty at the end. */
ST_INLINE struct st_slice st_scan_word(struct st_slice *in)
{
    st_scan_blanks(in);
    struct st_slice word = {in->text, 0};
    while (word.length < in->length && !st_is_blank(in->text[word.length])) {
        word.length++;
    }
    st_scan_drop(in, word.length);
    return word;
}

/* Takes the text up to `separator` or the end, and the separator. */
struct st_slice st_scan_until(struct st_slice *in, char separator);

#define ST_EACH_BYTE(value) ((value)*0x0101010101010101ULL)

/* The top bit of each byte that is from `low` to `high`. The bytes are below 128. */
ST_INLINE uint64_t st_bytes_between(uint64_t bytes, uint64_t low, uint64_t high)
{
    return (bytes + ST_EACH_BYTE(128 - low)) & ~(bytes + ST_EACH_BYTE(127 - high));
}

/*
 * Takes up to eight hexadecimal digits at once, appends them to *value, and returns how many. Eight
 * bytes must be readable, however short the slice is.
 */
ST_INLINE unsigned st_scan_hex_digits(struct st_slice *in, uint64_t *value)
{
    uint64_t text = st_load64(in->text, false);
    uint64_t ascii = text & ST_EACH_BYTE(0x7f);
    uint64_t letters = st_bytes_between(ascii | ST_EACH_BYTE(0x20), 'a', 'f') & ST_EACH_BYTE(0x80);
    uint64_t others = (~(st_bytes_between(ascii, '0', '9') | letters) | text) & ST_EACH_BYTE(0x80);

    /* Most numbers have 8 or 16 digits. A branch lets the processor go on before it has counted. */
    unsigned count = 8;
    if (ST_UNLIKELY(others || in->length < 8)) {
        count = (unsigned)st_min(others ? (unsigned)__builtin_ctzll(others) / 8 : 8, in->length);
    }

    uint64_t number = __builtin_bswap64((text & ST_EACH_BYTE(0x0f)) + (letters >> 7) * 9);
    number = (number | number >> 4) & 0x00ff00ff00ff00ffULL;
    number = (number | number >> 8) & 0x0000ffff0000ffffULL;
    number = (uint32_t)(number | number >> 16);
    *value = *value << 4 * count | number >> (32 - 4 * count);
    st_scan_drop(in, count);
    return count;
}

/* These take nothing and return false if there is no number, or it needs more than 64 bits. */
bool st_scan_hex(struct st_slice *in, uint64_t *value); /* with or without 0x, in either case */
ST_INLINE bool st_scan_decimal(struct st_slice *in, uint64_t *value)
{
    uint64_t number = 0;
    size_t at = 0;
    for (; at < in->length && in->text[at] >= '0' && in->text[at] <= '9'; at++) {
        if (__builtin_mul_overflow(number, 10, &number) ||
            __builtin_add_overflow(number, (unsigned)(in->text[at] - '0'), &number)) {
            return false;
        }
    }
    if (at == 0) {
        return false;
    }
    *value = number;
    st_scan_drop(in, at);
    return true;
}

/* Takes one ANSI control sequence, such as a colour code, if the text begins with it. */
bool st_scan_colour(struct st_slice *in);

struct st_slice st_slice_trim(struct st_slice slice);

/* Whether the slice is that word, in any case. */
bool st_is_word(struct st_slice slice, const char *word);

/* What follows the last slash. */
struct st_slice st_base_name(struct st_slice path);

#define ST_LAST_CHARACTER 0x10ffff

/* Writes a character of Unicode in one to four bytes, and returns how many. */
size_t st_encode_utf8(uint8_t *to, uint32_t character);

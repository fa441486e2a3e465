/* Private to trace/logs: taking the parts of a line, which ST_SLACK readable bytes must follow. */
#pragma once

#include "base/scan.h"
#include "trace/batch.h"

#define ST_EACH_BYTE(value) ((value)*0x0101010101010101ULL)

/* The top bit of each byte that is from `low` to `high`. The bytes are below 128. */
ST_INLINE uint64_t st_bytes_between(uint64_t bytes, uint64_t low, uint64_t high)
{
    return (bytes + ST_EACH_BYTE(128 - low)) & ~(bytes + ST_EACH_BYTE(127 - high));
}

/* Takes up to eight hexadecimal digits at once, appends them to *value, and returns how many. */
ST_INLINE unsigned st_log_digits(struct st_slice *in, uint64_t *value)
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

ST_INLINE bool st_log_has_digit(struct st_slice in)
{
    return in.length > 0 && st_is_hex_digit(in.text[0]);
}

/*
 * Takes blanks and a hexadecimal number, with or without 0x. Returns how many digits it has. That
 * is 0, and only blanks are taken, if there are none or over 16.
 */
ST_INLINE size_t st_log_hex(struct st_slice *in, uint64_t *value)
{
    st_scan_blanks(in);
    struct st_slice rest = *in;
    if (rest.length > 2 && (st_load16(rest.text, false) | 0x2000) == ('0' | 'x' << 8)) {
        st_scan_drop(&rest, 2);
    }

    *value = 0;
    size_t count = st_log_digits(&rest, value);
    if (st_log_has_digit(rest)) {
        count += st_log_digits(&rest, value);
        count = st_log_has_digit(rest) ? 0 : count;
    }
    *in = count > 0 ? rest : *in;
    return count;
}

/* Takes blanks and the number of a hart. */
ST_INLINE bool st_log_hart(struct st_slice *in, uint32_t *hart)
{
    uint64_t number = 0;
    st_scan_blanks(in);
    bool ok = st_scan_decimal(in, &number) && number < ST_MAX_HARTS;
    *hart = (uint32_t)number;
    return ok;
}

/* Takes blanks, and `literal` if it follows. */
ST_INLINE bool st_log_word(struct st_slice *in, const char *literal)
{
    st_scan_blanks(in);
    return st_scan_literal(in, literal);
}

/* Takes the text up to and including `literal`, if it is there. */
ST_INLINE bool st_log_find(struct st_slice *in, const char *literal)
{
    const char *found = memmem(in->text, in->length, literal, strlen(literal));
    st_scan_drop(in, found ? (size_t)(found - in->text) + strlen(literal) : 0);
    return found;
}

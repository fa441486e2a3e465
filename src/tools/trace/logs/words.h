/* Private to trace/logs: taking the parts of a line, which ST_SLACK readable bytes must follow. */
#pragma once

#include "base/scan.h"
#include "tools/trace/lib/batch.h"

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
    size_t count = st_scan_hex_digits(&rest, value);
    if (st_log_has_digit(rest)) {
        count += st_scan_hex_digits(&rest, value);
        count = st_log_has_digit(rest) ? 0 : count;
    }
    *in = count > 0 ? rest : *in;
    return count;
}

ST_INLINE bool st_log_decimal(struct st_slice *in, uint64_t *value)
{
    st_scan_blanks(in);
    return st_scan_decimal(in, value);
}

/* The privilege of the letter U, S or M; else -1. */
ST_INLINE int st_log_mode(struct st_slice word)
{
    return st_slice_is(word, "M")   ? 3
           : st_slice_is(word, "S") ? 1
           : st_slice_is(word, "U") ? 0
                                    : -1;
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

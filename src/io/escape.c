#include "io/escape.h"

#include "base/scan.h"

/* The length of the well-formed UTF-8 sequence at `at`, or 0 (Unicode 15, table 3-7). */
static size_t sequence_length(const uint8_t *at, size_t left)
{
    uint8_t first = at[0];
    if (first < 0x80) {
        return 1;
    }
    if (first < 0xc2 || first > 0xf4) {
        return 0;
    }

    size_t length = 2 + (size_t)(first >= 0xe0) + (size_t)(first >= 0xf0);
    if (length > left) {
        return 0;
    }
    for (size_t i = 1; i < length; i++) {
        if ((at[i] & 0xc0) != 0x80) {
            return 0;
        }
    }

    bool overlong = (first == 0xe0 && at[1] < 0xa0) || (first == 0xf0 && at[1] < 0x90);
    bool no_character = (first == 0xed && at[1] > 0x9f) || (first == 0xf4 && at[1] > 0x8f);
    return overlong || no_character ? 0 : length;
}

static bool is_control(const uint8_t *at, size_t length)
{
    return at[0] < ' ' || at[0] == 0x7f || (length == 2 && at[0] == 0xc2 && at[1] < 0xa0);
}

/* Returns how many bytes it has copied: all or none. */
static size_t put_if_plain(struct st_buffer *out, struct st_slice string)
{
    size_t length = st_is_plain(string) ? string.length : 0;
    st_put_bytes(out, string.text, length);
    return length;
}

static void put_line_safe(struct st_buffer *out, struct st_slice string, bool keep_invalid)
{
    const uint8_t *bytes = (const uint8_t *)string.text;
    for (size_t i = put_if_plain(out, string); i < string.length;) {
        size_t length = sequence_length(bytes + i, string.length - i);
        length = length == 0 && keep_invalid ? 1 : length;
        if (length == 0 || is_control(bytes + i, length)) {
            for (size_t end = i + st_max(length, 1); i < end; i++) {
                st_put(out, "\\x");
                st_put_hex(out, bytes[i], 2);
            }
        } else {
            st_put_bytes(out, bytes + i, length);
            i += length;
        }
    }
}

void st_put_printable(struct st_buffer *out, struct st_slice string)
{
    put_line_safe(out, string, false);
}

void st_put_without_controls(struct st_buffer *out, struct st_slice string)
{
    put_line_safe(out, string, true);
}

void st_put_json_content(struct st_buffer *out, struct st_slice string)
{
    const uint8_t *bytes = (const uint8_t *)string.text;
    for (size_t i = put_if_plain(out, string); i < string.length;) {
        size_t length = sequence_length(bytes + i, string.length - i);
        if (length == 0) {
            st_put(out, "\\\\x");
            st_put_hex(out, bytes[i++], 2);
            continue;
        }

        if (is_control(bytes + i, length)) {
            st_put(out, "\\u");
            st_put_hex(out, bytes[i + length - 1], 4);
        } else {
            if (bytes[i] == '"' || bytes[i] == '\\') {
                st_put_char(out, '\\');
            }
            st_put_bytes(out, bytes + i, length);
        }
        i += length;
    }
}

void st_put_json_string(struct st_buffer *out, struct st_slice string)
{
    if (!string.text) {
        st_put(out, "null");
        return;
    }
    st_put_char(out, '"');
    st_put_json_content(out, string);
    st_put_char(out, '"');
}

void st_put_with_tabs(struct st_buffer *out, struct st_slice text)
{
    while (text.length > 0) {
        size_t before = text.length;
        struct st_slice part = st_scan_until(&text, '\t');
        st_put_without_controls(out, part);
        st_put_bytes(out, "\t", part.length < before);
    }
}

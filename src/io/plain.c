#include "io/plain.h"

#include "base/scan.h"

typedef int8_t byte_vector __attribute__((vector_size(16)));

/* As signed bytes, controls and all that is not ASCII are below the space. */
static byte_vector odd_bytes(byte_vector bytes)
{
    return (bytes < ' ') & (bytes != '\t') & (bytes != '\n') & (bytes != '\r');
}

bool st_is_surely_plain(struct st_slice text)
{
    byte_vector bytes;
    memset(&bytes, ' ', sizeof bytes);
    if (text.length >= sizeof bytes) {
        memcpy(&bytes, text.text + text.length - sizeof bytes, sizeof bytes);
    } else if (text.length > 0) {
        memcpy(&bytes, text.text, text.length);
    }

    byte_vector found = odd_bytes(bytes);
    for (size_t at = 0; at + sizeof bytes < text.length; at += sizeof bytes) {
        memcpy(&bytes, text.text + at, sizeof bytes);
        found |= odd_bytes(bytes);
    }
    uint64_t halves[2];
    memcpy(halves, &found, sizeof halves);
    return (halves[0] | halves[1]) == 0;
}

static struct st_slice copy_plain(struct st_slice line, struct st_buffer *room, bool mends_spaces)
{
    st_buffer_clear(room);
    char *to = st_buffer_room(room, line.length);
    if (!to) {
        return (struct st_slice){line.text, 0};
    }
    while (line.length > 0) {
        uint8_t first = (uint8_t)line.text[0];
        if (ST_LIKELY(first >= ' ' && first != 0xc2 && first != 0xef)) {
            *to++ = (char)first;
            st_scan_drop(&line, 1);
        } else if (mends_spaces && st_scan_literal(&line, "\xc2\xa0")) {
            *to++ = ' ';
        } else if (!st_scan_colour(&line) && !st_scan_literal(&line, "\xef\xbb\xbf")) {
            *to = line.text[0];
            to += *to != '\0' && *to != '\x1a';
            st_scan_drop(&line, 1);
        }
    }
    st_buffer_keep(room, to);
    return st_buffer_slice(room);
}

struct st_slice st_visible_text(struct st_slice line, struct st_buffer *room)
{
    return ST_LIKELY(st_is_surely_plain(line)) ? line : copy_plain(line, room, false);
}

struct st_slice st_plain_text(struct st_slice line, struct st_buffer *room)
{
    return ST_LIKELY(st_is_surely_plain(line)) ? line : copy_plain(line, room, true);
}

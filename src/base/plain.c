#include "base/plain.h"

#include "base/scan.h"

typedef int8_t byte_vector __attribute__((vector_size(16)));

/* Whether any byte is a control other than a tab, or is not ASCII: as signed, those are the least.
 */
static bool may_need_work(struct st_slice line)
{
    byte_vector found = {0};
    if (line.length < sizeof found) {
        for (size_t i = 0; i < line.length; i++) {
            found[0] = (int8_t)(found[0] | ((int8_t)line.text[i] < ' ' && line.text[i] != '\t'));
        }
        return found[0];
    }

    size_t last = line.length - sizeof found;
    for (size_t at = 0; at < line.length; at += sizeof found) {
        byte_vector bytes;
        memcpy(&bytes, line.text + st_min(at, last), sizeof bytes);
        found |= (bytes < ' ') & (bytes != '\t');
    }
    uint64_t halves[2];
    memcpy(halves, &found, sizeof halves);
    return halves[0] | halves[1];
}

static struct st_slice copy_plain(struct st_slice line, struct st_buffer *room, bool mends_spaces)
{
    st_buffer_clear(room);
    char *to = st_buffer_room(room, line.length);
    if (!to) {
        return (struct st_slice){line.text, 0};
    }
    while (line.length > 0) {
        if (mends_spaces && st_scan_literal(&line, "\xc2\xa0")) {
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
    return ST_UNLIKELY(may_need_work(line)) ? copy_plain(line, room, false) : line;
}

struct st_slice st_plain_text(struct st_slice line, struct st_buffer *room)
{
    return ST_UNLIKELY(may_need_work(line)) ? copy_plain(line, room, true) : line;
}

#include "trace/logs/dress.h"

#include "base/scan.h"

static struct st_slice drop_colours(struct st_slice line, st_bytes *scratch)
{
    if (!memchr(line.text, '\x1b', line.length) || !st_vec_resize(scratch, line.length)) {
        return line;
    }
    size_t length = 0;
    while (line.length > 0) {
        if (!st_scan_colour(&line)) {
            scratch->items[length++] = (uint8_t)line.text[0];
            st_scan_drop(&line, 1);
        }
    }
    return (struct st_slice){(const char *)scratch->items, length};
}

struct st_slice st_log_undress(struct st_slice line, st_bytes *scratch)
{
    line = drop_colours(line, scratch);
    while (st_scan_literal(&line, "(spike) ") || st_scan_literal(&line, "(nemu) ") ||
           st_scan_literal(&line, "(qemu) ") || st_scan_literal(&line, "\xef\xbb\xbf")) {
    }
    return line;
}

bool st_log_drop_prefix(struct st_slice *line)
{
    if (line->length == 0) {
        return false;
    }
    if (st_is_blank(line->text[0])) {
        st_scan_blanks(line);
        return true;
    }
    if (line->text[0] == '[') {
        st_scan_until(line, ']');
        return true;
    }

    /* An arrow is no prefix: it marks a line in a dump of instructions that ran earlier. */
    struct st_slice word = st_scan_word(line);
    return !st_slice_ends(word, "->") && !st_slice_ends(word, "=>");
}

#include "tools/trace/logs/prefix.h"

#include "base/scan.h"
#include "io/plain.h"

struct st_slice st_log_undress(struct st_slice line, struct st_buffer *scratch)
{
    line = st_plain_text(line, scratch);
    while (st_scan_literal(&line, "(spike) ") || st_scan_literal(&line, "(nemu) ") ||
           st_scan_literal(&line, "(qemu) ")) {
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

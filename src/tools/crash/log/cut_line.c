#include "tools/crash/log/cut_line.h"

#include "base/must.h"
#include "base/scan.h"

#define NARROWEST 72
#define WIDEST 512
#define MOST_PIECES 8

/* The last line becomes the first piece. */
static void keep_last(struct st_cut_line *cut)
{
    char *text = cut->text.bytes.items;
    memmove(text, text + cut->text.bytes.count - cut->last_length, cut->last_length);
    cut->text.bytes.count = cut->width = cut->last_length;
    cut->count = 1;
}

struct st_slice st_cut_line_add(struct st_cut_line *cut, struct st_slice line)
{
    if (cut->count == MOST_PIECES || (cut->count > 1 && cut->last_length < cut->width)) {
        keep_last(cut);
    }
    if (line.length == 0 || line.length > WIDEST) {
        cut->count = 0;
        return (struct st_slice){0};
    }
    if (cut->count == 0 || cut->width < NARROWEST || line.length > cut->width) {
        st_buffer_clear(&cut->text);
        cut->count = 0;
        cut->width = line.length;
    }

    st_put_bytes(&cut->text, line.text, line.length);
    st_must(st_buffer_room(&cut->text, 0) && !cut->text.failed);
    cut->last_length = line.length;
    struct st_slice whole = st_buffer_slice(&cut->text);
    while (whole.length > 0 && st_is_blank(whole.text[whole.length - 1])) {
        whole.length--;
    }
    return ++cut->count > 1 ? whole : (struct st_slice){0};
}

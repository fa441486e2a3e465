#include "io/lines.h"

#include <inttypes.h>

#include "base/scan.h"
#include "io/plain.h"

#define READ_STEP (64 * ST_KIB)

void st_lines_init(struct st_lines *lines, int fd)
{
    *lines = (struct st_lines){.fd = fd};
}

void st_lines_init_after(struct st_lines *lines, int fd, struct st_slice head)
{
    *lines = (struct st_lines){.fd = fd, .ahead = head};
}

void st_lines_init_from(struct st_lines *lines, struct st_byte_source source)
{
    *lines = (struct st_lines){.fd = -1, .source = source};
}

static bool read_text(void *context, void *to, size_t size, size_t *produced, struct st_error *err)
{
    (void)err;
    struct st_slice *rest = context;
    *produced = st_min(size, rest->length);
    memcpy(to, rest->text, *produced);
    st_scan_drop(rest, *produced);
    return true;
}

void st_lines_init_text(struct st_lines *lines, struct st_slice *text)
{
    st_lines_init_from(lines, (struct st_byte_source){read_text, text});
}

void st_lines_free(struct st_lines *lines)
{
    st_vec_free(&lines->text);
    st_vec_free(&lines->raw);
    st_buffer_free(&lines->plain);
}

/* No text in UTF-8 has a NUL for every second byte, and every format of ours begins in ASCII. */
static enum st_lines_encoding unmarked_encoding(const st_bytes *start)
{
    const uint8_t *at = start->items;
    if (start->count < 4 || !at[0] == !at[1] || !at[0] != !at[2] || !at[1] != !at[3]) {
        return ST_LINES_UTF8;
    }
    return at[0] ? ST_LINES_UTF16LE : ST_LINES_UTF16BE;
}

/* Tells the encoding from the byte order mark, unless too little has come to tell. */
static void detect_encoding(struct st_lines *lines)
{
    static const struct {
        const char *mark;
        enum st_lines_encoding encoding;
    } marks[] = {
        {"\xef\xbb\xbf", ST_LINES_UTF8},
        {"\xff\xfe", ST_LINES_UTF16LE},
        {"\xfe\xff", ST_LINES_UTF16BE},
    };

    for (size_t i = 0; i < ST_COUNT(marks); i++) {
        size_t length = strlen(marks[i].mark);
        if (memcmp(lines->raw.items, marks[i].mark, st_min(length, lines->raw.count)) != 0) {
            continue;
        }
        if (lines->raw.count >= length) {
            lines->encoding = marks[i].encoding;
            st_vec_drop_front(&lines->raw, length);
            return;
        }
        if (!lines->ended) {
            return;
        }
    }
    lines->encoding = unmarked_encoding(&lines->raw);
}

/* Returns the number of raw bytes converted. */
static size_t convert_utf16(struct st_lines *lines)
{
    bool big_endian = lines->encoding == ST_LINES_UTF16BE;
    size_t at = 0;
    while (at + 2 <= lines->raw.count) {
        uint32_t character = st_load16(lines->raw.items + at, big_endian);
        if ((character & 0xfc00) == 0xd800) {
            if (at + 4 > lines->raw.count) {
                break;
            }
            uint32_t low = st_load16(lines->raw.items + at + 2, big_endian);
            if ((low & 0xfc00) == 0xdc00) {
                character = 0x10000 + ((character & 0x3ff) << 10 | (low & 0x3ff));
                at += 2;
            }
        }
        lines->text.count += st_encode_utf8(lines->text.items + lines->text.count, character);
        at += 2;
    }
    return at;
}

static bool convert(struct st_lines *lines)
{
    if (lines->encoding == ST_LINES_UNSEEN) {
        detect_encoding(lines);
    }
    if (!st_vec_reserve(&lines->text, 2 * lines->raw.count)) {
        return false;
    }

    if (lines->encoding == ST_LINES_UTF8) {
        memcpy(lines->text.items + lines->text.count, lines->raw.items, lines->raw.count);
        lines->text.count += lines->raw.count;
        lines->raw.count = 0;
    } else if (lines->encoding != ST_LINES_UNSEEN) {
        size_t converted = convert_utf16(lines);
        st_vec_drop_front(&lines->raw, converted);
    }
    return true;
}

static bool read_more(struct st_lines *lines, struct st_error *err)
{
    st_vec_drop_front(&lines->text, lines->at);
    lines->searched -= lines->at;
    lines->surely_plain = 0;
    lines->at = 0;

    st_bytes *to = lines->encoding == ST_LINES_UTF8 ? &lines->text : &lines->raw;
    if (!st_vec_reserve(to, READ_STEP)) {
        return st_fail_memory(err);
    }

    /* The first read only has to show the byte order mark. */
    size_t size = lines->encoding == ST_LINES_UNSEEN ? ST_KIB : READ_STEP;
    size_t got = 0;
    uint8_t *room = to->items + to->count;
    struct st_byte_source source =
        lines->ahead.length > 0 ? (struct st_byte_source){read_text, &lines->ahead} : lines->source;
    if (source.read ? !source.read(source.context, room, size, &got, err)
                    : !st_read_some(lines->fd, room, size, &got, err)) {
        return false;
    }
    to->count += got;
    lines->ended = got == 0;
    return to == &lines->text || convert(lines) || st_fail_memory(err);
}

/* The offset of the first CR or LF from `from` on, or the size of the text. */
static size_t find_line_end(const st_bytes *text, size_t from)
{
    for (size_t at = from; at < text->count; at += 8) {
        uint64_t word = st_load64(text->items + at, false);
        uint64_t lf = word ^ ST_EACH_BYTE('\n');
        uint64_t cr = word ^ ST_EACH_BYTE('\r');
        uint64_t found =
            (((lf - ST_EACH_BYTE(1)) & ~lf) | ((cr - ST_EACH_BYTE(1)) & ~cr)) & ST_EACH_BYTE(0x80);
        if (found) {
            return st_min(at + (unsigned)__builtin_ctzll(found) / 8, text->count);
        }
    }
    return text->count;
}

static void finish_line_end(struct st_lines *lines)
{
    if (ST_UNLIKELY(lines->after_cr) && lines->at < lines->text.count) {
        lines->after_cr = false;
        lines->at += lines->text.items[lines->at] == '\n';
        lines->searched = lines->at;
    }
}

/* Takes the next line if the text holds all of it. */
static bool take_line(struct st_lines *lines, struct st_slice *line)
{
    const st_bytes *text = &lines->text;
    finish_line_end(lines);

    size_t end = find_line_end(text, lines->searched);
    bool has_end = end < text->count;
    lines->searched = end;
    if (!has_end && !(lines->ended && end > lines->at)) {
        return false;
    }

    *line = (struct st_slice){(const char *)text->items + lines->at, end - lines->at};
    lines->lacks_end = !has_end;
    lines->after_cr = has_end && text->items[end] == '\r';
    lines->at = lines->searched = end + has_end;
    return true;
}

static enum st_line_status too_long(struct st_error *err)
{
    st_fail_as(err, EFBIG, "longer than the limit of %zu MiB", ST_MAX_LINE / ST_MIB);
    return ST_LINE_TOO_LONG;
}

static bool skip_text(struct st_lines *lines, struct st_error *err)
{
    lines->skipped += lines->text.count - lines->at;
    lines->at = lines->text.count;
    return lines->skipped <= ST_MAX_SKIPPED_LINE ||
           st_fail_as(err, EFBIG, "line %" PRIu64 " has no end within %zu MiB", lines->number,
                      ST_MAX_SKIPPED_LINE / ST_MIB);
}

enum st_line_status st_lines_next(struct st_lines *lines, bool wait, struct st_slice *line,
                                  struct st_error *err)
{
    for (;;) {
        if (take_line(lines, line)) {
            if (ST_UNLIKELY(lines->skipped)) {
                lines->skipped = 0;
                continue;
            }
            lines->number++;
            return ST_LIKELY(line->length <= ST_MAX_LINE) ? ST_LINE : too_long(err);
        }

        if (lines->skipped) {
            if (!skip_text(lines, err)) {
                return ST_LINE_FAILED;
            }
        } else if (lines->text.count - lines->at > ST_MAX_LINE) {
            lines->number++;
            return skip_text(lines, err) ? too_long(err) : ST_LINE_FAILED;
        }

        if (lines->ended) {
            return ST_LINE_END;
        }
        if (!wait && !lines->source.read && lines->ahead.length == 0 &&
            !st_wait_for_input(lines->fd, 0)) {
            return ST_LINE_NOT_READY;
        }
        if (!read_more(lines, err)) {
            return ST_LINE_FAILED;
        }
    }
}

enum st_line_status st_lines_next_plain(struct st_lines *lines, struct st_slice *line,
                                        struct st_error *err)
{
    enum st_line_status status = st_lines_next(lines, true, line, err);
    if (status != ST_LINE || ST_LIKELY(lines->at <= lines->surely_plain)) {
        return status;
    }

    /* One look at all that has come costs less than one at each line. */
    const char *end = (const char *)lines->text.items + lines->text.count;
    lines->has_escapes =
        lines->has_escapes ||
        !st_is_surely_plain((struct st_slice){line->text, (size_t)(end - line->text)});
    lines->surely_plain = lines->has_escapes ? 0 : lines->text.count;
    *line = st_plain_text(*line, &lines->plain);
    return lines->plain.failed && !st_fail_memory(err) ? ST_LINE_FAILED : status;
}

struct st_slice st_lines_peek(struct st_lines *lines)
{
    finish_line_end(lines);
    if (lines->skipped || !lines->text.items) {
        return st_slice_of("");
    }
    return (struct st_slice){(const char *)lines->text.items + lines->at,
                             lines->text.count - lines->at};
}

void st_lines_skip(struct st_lines *lines, size_t size, uint64_t count)
{
    lines->at += size;
    lines->searched = st_max(lines->searched, lines->at);
    lines->number += count;
}

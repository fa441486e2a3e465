/*
 * What glibc's backtrace_symbols and backtrace_symbols_fd write. All are return addresses.
 *
 *     ./app(+0x128f) [0x55b73c0df28f]
 *     ./app(dump+0x1f)[0x55ed52f8228f]
 *     ./app[0x40127f]
 */
#include "crash/format.h"

struct frame_line {
    struct st_slice prefix;
    struct st_slice path; /* empty for a static program, or an address in no file */
    struct st_slice symbol;
    bool has_place; /* there are parentheses */
    uint64_t offset;
    uint64_t pc;
};

/* The last word; or more, if a word before it begins a path and none ends a logger's prefix. */
static struct st_slice path_at_end(struct st_slice text)
{
    struct st_slice left = text;
    for (struct st_slice word; (word = st_last_word(left)).length > 0;) {
        if (strchr(":]|>", word.text[word.length - 1])) {
            break;
        }
        if (word.text[0] == '/' || st_slice_starts(word, "./") || st_slice_starts(word, "../")) {
            return st_slice_from(text, word.text);
        }
        left = st_slice_before(left, word.text);
    }
    return st_last_word(text);
}

static void take_place(struct st_slice *line, struct frame_line *frame)
{
    struct st_slice symbol;
    uint64_t offset;
    if (st_match_last(line, "(", "%s+%x)", &symbol, &offset)) {
        frame->symbol = symbol;
        frame->offset = offset;
        frame->has_place = true;
    } else {
        frame->has_place = st_match_last(line, "(", ")");
    }
}

static bool parse_frame(struct st_slice line, struct frame_line *frame)
{
    *frame = (struct frame_line){0};
    struct st_slice left = line;
    if (!st_slice_ends(line, "]") || !st_match_last(&left, "[0x", "%x]", &frame->pc)) {
        return false;
    }

    frame->offset = frame->pc;
    take_place(&left, frame);
    if (left.length == 0 || st_is_blank(line.text[left.length])) {
        frame->prefix = st_slice_before(line, st_find_last(line, "[0x"));
        return !frame->has_place;
    }
    frame->path = path_at_end(left);
    frame->prefix = st_slice_before(line, frame->path.text);
    return true;
}

/* Text such as "table[0x10]" is a frame only amid others. */
static bool is_certain(const struct frame_line *frame)
{
    const uint64_t lowest_code = 0x10000;
    return frame->pc >= lowest_code && (frame->has_place || st_find(frame->path, "/") ||
                                        st_slice_trim(frame->prefix).length == 0);
}

static bool begins(struct st_slice line)
{
    struct frame_line frame;
    return parse_frame(line, &frame) && is_certain(&frame);
}

/* Nothing marks the end, but the call of backtrace() is in a stack only once. */
static bool read_line(struct st_reading *reading, struct st_slice line)
{
    struct frame_line frame;
    if (!parse_frame(line, &frame) || reading->lines_skipped > 0) {
        return false;
    }

    struct st_evidence *evidence = &reading->evidence;
    struct st_clue clue = {
        .kind = frame.symbol.length ? ST_CLUE_SYMBOL : ST_CLUE_ELF,
        .image = st_evidence_image_at(evidence, frame.path),
        .offset = frame.offset,
        .is_return = true,
        .symbol = st_reading_text(reading, frame.symbol),
        .symbol_offset = frame.offset,
        .has_symbol_offset = frame.symbol.length > 0,
    };
    const struct st_clue *top = evidence->clues.count ? evidence->clues.items : NULL;
    if (top && top->image == clue.image && top->offset == clue.offset &&
        st_slice_equal(st_text_slice(top->symbol), frame.symbol)) {
        return false;
    }
    st_reading_add_frame(reading, frame.prefix, reading->lines_taken, frame.pc, &clue);
    return true;
}

const struct st_log_format st_format_backtrace = {ST_BACKTRACE_FORMAT, begins, read_line};

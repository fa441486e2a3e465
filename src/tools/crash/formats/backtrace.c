/*
 * What glibc's backtrace_symbols and backtrace_symbols_fd write. All are return addresses.
 *
 *     ./app(+0x128f) [0x55b73c0df28f]
 *     ./app(dump+0x1f)[0x55ed52f8228f]
 *     ./app[0x40127f]
 *
 * MySQL and others demangle the name. Ceph also leaves out the file, or even the address.
 *
 *     ./app(store::put(int*)+0x5) [0x55ed52f8228f]
 *      3: (store::put(int*)+0x5) [0x55ed52f8228f]
 *      4: main()
 */
#include "tools/crash/formats/backtrace.h"

#include <ctype.h>

#include "tools/crash/file_names.h"

#define LONGEST_GAP 64     /* lines of other threads between two frames */
#define FRAMES_COMPARED 32 /* with a new one, for signs of another process */
#define LOWEST_CODE 0x10000
#define LARGEST_FILE (1ULL << 32)

static bool ends_prefix(struct st_slice word)
{
    return word.length == 0 || strchr(":]|>", word.text[word.length - 1]);
}

/* The start of a title such as "redis-server *:6379 [cluster]" or "postgres: user db SELECT". */
static const char *find_process_title(struct st_slice text)
{
    struct st_slice left = text;
    st_match_last(&left, " [", "%s]", NULL);
    struct st_slice socket = st_last_word(left);
    if (st_slice_starts(socket, "unixsocket:") || st_match_last(&socket, ":", "%d", NULL)) {
        struct st_slice name = st_last_word(st_slice_before(left, socket.text));
        return ends_prefix(name) ? NULL : name.text;
    }
    return st_find(st_last_word(text), "/") ? NULL : st_find_last(text, "postgres: ");
}

/* The last word; or more, if a word before it begins a path and none ends a logger's prefix. */
static struct st_slice path_at_end(struct st_slice text)
{
    const char *title = st_find(text, ":") ? find_process_title(text) : NULL;
    if (title) {
        return st_slice_from(text, title);
    }

    struct st_slice left = text;
    for (struct st_slice word; !ends_prefix(word = st_last_word(left));) {
        if (word.text[0] == '/' || st_slice_starts(word, "./") || st_slice_starts(word, "../")) {
            return st_slice_from(text, word.text);
        }
        left = st_slice_before(left, word.text);
    }

    /* What grep -n, a mail's quotation and rsyslog's tab leave without a blank after it. */
    struct st_slice path = st_last_word(text);
    if (!st_match(&path, "%d:", NULL)) {
        st_search(&path, ":%d:", NULL);
    }
    while (st_scan_literal(&path, ">") || st_scan_literal(&path, "#011")) {
    }
    return path;
}

static void take_symbol(struct st_slice *line, struct st_backtrace_line *frame)
{
    const char *opening = st_opening_of_last(*line);
    if (!opening) {
        return;
    }

    struct st_slice inside = st_slice_from(*line, opening + 1);
    uint64_t offset;
    if (st_match_last(&inside, "+", "%x)", &offset)) {
        frame->symbol = inside;
        frame->offset = offset;
    } else if (inside.length > 1) {
        return;
    }
    frame->has_parentheses = true;
    *line = st_slice_before(*line, opening);
}

static uint64_t ceph_number(struct st_slice prefix)
{
    uint64_t number;
    struct st_slice word = st_last_word(prefix);
    return st_match(&word, "%d:%$", &number) ? number : 0;
}

static bool parse_bare_name(struct st_slice line, struct st_backtrace_line *frame)
{
    line.length -= strlen("()");
    frame->symbol = st_last_word(line);
    frame->prefix = st_slice_before(line, frame->symbol.text);
    frame->number = ceph_number(frame->prefix);
    return frame->number > 0;
}

bool st_parse_backtrace_line(struct st_slice line, struct st_backtrace_line *frame)
{
    *frame = (struct st_backtrace_line){0};
    if (st_slice_ends(line, "()")) {
        return parse_bare_name(line, frame);
    }
    struct st_slice left = line;
    if (!st_slice_ends(line, "]") || !st_match_last(&left, "[0x", "%x]", &frame->pc)) {
        return false;
    }

    frame->offset = frame->pc;
    take_symbol(&left, frame);
    if (!frame->has_parentheses && (left.length == 0 || st_is_blank(line.text[left.length]))) {
        frame->prefix = st_slice_before(line, st_find_last(line, "[0x"));
        return true;
    }
    if (left.length == 0 || st_is_blank(left.text[left.length - 1])) {
        frame->prefix = left;
        frame->number = ceph_number(left);
        return frame->number > 0;
    }
    frame->path = path_at_end(left);
    frame->prefix = st_slice_before(line, frame->path.text);
    return true;
}

void st_add_backtrace_frame(struct st_log_parser *parser, const struct st_backtrace_line *frame,
                            bool is_return)
{
    const struct st_crash *crash = &parser->parsed.crash;
    uint64_t number = crash->threads.count ? st_vec_last(&crash->threads)->frame_count : 0;

    /* Older versions of Ceph write "(()+0x5)": an offset in a file that they do not name. */
    bool is_nameless = st_slice_is(frame->symbol, "()");
    if (frame->number && (!frame->pc || is_nameless)) {
        struct st_slice name = is_nameless ? (struct st_slice){0} : frame->symbol;
        st_parser_add_named_frame(parser, number, frame->pc, name);
        return;
    }

    struct st_raw_frame raw = {
        .kind = frame->symbol.length ? ST_RAW_SYMBOL : ST_RAW_ELF,
        .file = st_parsed_crash_file_at(&parser->parsed, frame->path),
        .offset = frame->offset,
        .is_return = is_return,
        .symbol = st_parser_text(parser, frame->symbol),
        .symbol_offset = frame->offset,
        .has_symbol_offset = frame->symbol.length > 0,
        .is_symbol_loose = frame->number > 0,
    };

    /* "worker" may be the end of "nginx: worker". */
    if (!raw.file->title_start && frame->path.length && !st_is_library_name(frame->path)) {
        raw.file->title_start = st_parser_string(parser, frame->prefix);
    }
    st_parser_add_frame(parser, frame->prefix, number, frame->pc, &raw);
}

static bool is_certain(const struct st_backtrace_line *frame)
{
    return frame->pc >= LOWEST_CODE && (frame->has_parentheses || st_find(frame->path, "/") ||
                                        st_slice_trim(frame->prefix).length == 0);
}

/* Amid frames, less will do. But "table[0x10]" or "got buffer [0x7f001000]" is another thread's. */
static bool is_plausible(const struct st_log_parser *parser, const struct st_backtrace_line *frame)
{
    if (frame->number && !frame->pc) {
        return frame->number == parser->lines_taken + 1;
    }
    struct st_slice word = st_last_word(frame->prefix);
    bool is_prose =
        !frame->path.length && word.length && islower((unsigned char)word.text[word.length - 1]);
    return is_certain(frame) || (frame->pc >= LOWEST_CODE && !is_prose);
}

static bool begins(struct st_slice line)
{
    struct st_backtrace_line frame;
    return st_parse_backtrace_line(line, &frame) && (is_certain(&frame) || frame.number == 1);
}

/* The call of backtrace() is in a stack only once. */
static bool repeats_top(const struct st_parsed_crash *parsed, const struct st_backtrace_line *frame)
{
    const struct st_raw_frame *top = parsed->raw_frames.items;
    return top->file && top->offset == frame->offset &&
           st_slice_equal(st_text_slice(top->file->path), frame->path) &&
           st_slice_equal(st_text_slice(top->symbol), frame->symbol);
}

/* Whether an earlier frame has the same file at another address. */
static bool is_of_other_process(const struct st_parsed_crash *parsed,
                                const struct st_backtrace_line *frame)
{
    size_t count = parsed->raw_frames.count;
    for (size_t i = count; frame->path.length && i-- > count - st_min(count, FRAMES_COMPARED);) {
        const struct st_raw_frame *raw = &parsed->raw_frames.items[i];
        if (raw->file && st_slice_equal(st_text_slice(raw->file->path), frame->path)) {
            uint64_t pc = parsed->crash.frames.items[i].address;
            return st_max(pc, frame->pc) - st_min(pc, frame->pc) > LARGEST_FILE;
        }
    }
    return false;
}

static bool starts_other_stack(const struct st_log_parser *parser,
                               const struct st_backtrace_line *frame)
{
    const struct st_parsed_crash *parsed = &parser->parsed;
    if (frame->number == 1 || repeats_top(parsed, frame)) {
        return true;
    }

    /* A stack that its buffer has cut short ends anywhere, but main has only one caller. */
    const struct st_text *last = st_vec_last(&parsed->raw_frames)->symbol;
    bool is_after_main = st_slice_is(st_text_slice(last), "main") && frame->path.length &&
                         !st_find(frame->path, "libc");
    return (parser->lines_skipped > 0 && is_after_main) || is_of_other_process(parsed, frame);
}

static bool is_heading(struct st_slice line)
{
    static const char *const words[] = {"acktrace",    "tack trace", "tacktrace",
                                        "tack frames", "tack Trace", "all stack",
                                        "TRACE:",      "raceback",   NULL};
    return st_find_any(line, words);
}

/* Nothing marks the end, and other threads may write between two frames. */
static bool read_line(struct st_log_parser *parser, struct st_slice line)
{
    struct st_backtrace_line frame;
    if (!st_parse_backtrace_line(line, &frame) || !is_plausible(parser, &frame)) {
        parser->is_over = parser->lines_skipped >= LONGEST_GAP || is_heading(line);
        return false;
    }
    if (parser->parsed.raw_frames.count > 0 && starts_other_stack(parser, &frame)) {
        return false;
    }

    parser->is_doubtful = (parser->lines_taken == 0 || parser->is_doubtful) && !frame.pc;
    st_add_backtrace_frame(parser, &frame, true);
    parser->parsed.crash.is_printed_by_program = true;
    parser->ending = ST_ENDS_AT_ROOT;
    parser->is_over = st_reaches_thread_root(&parser->parsed);
    return true;
}

static const char *const keywords[] = {"[0x", "1: ", NULL};

const struct st_log_format st_format_backtrace = {
    .name = "glibc-backtrace",
    .keywords = keywords,
    .begins = begins,
    .read = read_line,
};

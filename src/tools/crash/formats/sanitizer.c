/*
 * Reports of ASan, TSan and the other sanitizers. An offset is an ELF address that the runtime has
 * already moved into the call.
 *
 *     #1 0x55ef9b12dfe5  (/opt/app+0xddfe5) (BuildId: 17ad806a)
 *     #1 <null> <null> (app+0xd0172) (BuildId: 7a81a1d9)
 *     #1 0x55ef9b12dfe5 in main /src/app.c:12:3
 *     {{{bt:1:0x55ef9b12dfe5}}}
 *
 * The last is LLVM's markup. Other programs print that too, with their return addresses unmoved.
 */
#include "tools/crash/formats/sanitizer.h"

#include "tools/crash/signals.h"

#define MOST_NOTES 6 /* lines between an error of UBSan's and its stack, if it has one */

struct sanitizer_frame {
    struct st_slice prefix;
    uint64_t number;
    bool has_pc;
    uint64_t pc;
    struct st_slice path; /* empty if the line names no module */
    struct st_slice build_id;
    uint64_t offset;
    struct st_slice function; /* these four are what the runtime's own symbolizer found */
    struct st_slice file;
    uint64_t line;
    uint64_t column;
    bool is_markup;
    bool is_exact;
};

static void take_module(struct st_slice *line, struct sanitizer_frame *frame)
{
    struct st_slice id;
    if (st_match_last(line, "(BuildId: ", "%s)", &id)) {
        frame->build_id = id;
    }

    struct st_slice left = *line;
    const char *opening = st_opening_of_last(left);
    if (opening && st_match_last(&left, "+0x", "%x)", &frame->offset) &&
        left.text + left.length > opening + 1 && !st_is_blank(left.text[left.length])) {
        frame->path = st_slice_from(left, opening + 1);
        *line = st_slice_trim(st_slice_before(*line, opening));
    }
}

static void take_names(struct st_slice names, struct sanitizer_frame *frame)
{
    uint64_t last;
    if (st_match_last(&names, ":", "%d", &last)) {
        bool has_column = st_match_last(&names, ":", "%d", &frame->line);
        *(has_column ? &frame->column : &frame->line) = last;

        const char *root = st_find(names, " /");
        frame->file = root ? st_slice_from(names, root + 1) : st_last_word(names);
        names = st_slice_trim(st_slice_before(names, frame->file.text));
    } else if (!st_match_last(&names, "<null>", "") && st_find(st_last_word(names), "/")) {
        names = st_slice_trim(st_slice_before(names, st_last_word(names).text));
    }

    if (!st_slice_starts(names, "<null>") && !st_slice_starts(names, "(<unknown module>)")) {
        frame->function = names;
    }
}

static bool parse_markup(const struct st_log_parser *parser, struct st_slice line,
                         struct sanitizer_frame *frame)
{
    struct st_markup_frame element;
    if (!st_markup_parse_frame(parser->markup, &parser->origin, line, &element)) {
        return false;
    }
    *frame = (struct sanitizer_frame){
        .prefix = element.prefix,
        .number = element.number,
        .has_pc = true,
        .pc = element.pc,
        .path = element.path,
        .build_id = element.build_id,
        .offset = element.elf_addr,
        .is_markup = true,
        .is_exact = element.is_exact,
    };
    return true;
}

static bool parse_frame(struct st_slice line, struct sanitizer_frame *frame)
{
    *frame = (struct sanitizer_frame){0};
    if (!st_search_frame_number(&line, &frame->prefix, &frame->number)) {
        return false;
    }
    frame->has_pc = st_match(&line, "0x%x%_", &frame->pc);
    take_module(&line, frame);

    bool is_frame = frame->has_pc ? line.length == 0 || st_match(&line, "in ") ||
                                        st_slice_starts(line, "(<unknown module>)")
                                  : frame->path.length || st_slice_ends(line, "(0x000000000000)");
    if (is_frame && line.length) {
        take_names(line, frame);
    }
    return is_frame && (frame->path.length || line.length);
}

/* "==70==ERROR: AddressSanitizer: SEGV on ...", "WARNING: ThreadSanitizer: data race (pid=70)" */
static bool parse_title(struct st_slice line, struct st_slice *tool, struct st_slice *rest)
{
    return st_find(line, "Sanitizer: ") &&
           (st_search(&line, "ERROR: %sSanitizer: %s", tool, rest) ||
            st_search(&line, "WARNING: %sSanitizer: %s", tool, rest));
}

/* "app.c:5:57: runtime error: signed integer overflow: ..." */
static bool parse_undefined(struct st_slice line, struct st_slice *message)
{
    const char *error = st_find(line, ": runtime error: ");
    struct st_slice place = error ? st_slice_before(line, error) : line;
    if (!error || !(st_match_last(&place, ":", "%d", NULL) || st_slice_ends(place, ")") ||
                    st_slice_ends(place, "<unknown>"))) {
        return false;
    }
    return st_search(&line, ": runtime error: %s", message);
}

static bool is_leak(struct st_slice line)
{
    return st_search(&line, "irect leak of %d byte", NULL);
}

static bool begins(struct st_slice line)
{
    struct sanitizer_frame frame;
    return parse_title(line, NULL, NULL) || parse_undefined(line, NULL) || is_leak(line) ||
           st_search(&line, "{{{bt:") || st_search(&line, "{{{module:") ||
           st_search(&line, "{{{reset}}}") ||
           (parse_frame(line, &frame) && frame.path.length &&
            (frame.has_pc || st_find(line, "<null>")));
}

static void read_title(struct st_log_parser *parser, struct st_slice line, struct st_slice tool,
                       struct st_slice cause)
{
    struct st_crash *crash = &parser->parsed.crash;
    if (!st_search(&line, "==%d==", &crash->pid) && !st_search(&line, "(pid=%d)", &crash->pid)) {
        crash->pid = 0;
    }
    bool is_tsan = st_slice_ends(tool, "Thread");
    if (is_tsan) {
        crash->format = "tsan";
    }

    static const char *const details[] = {" on ", " (", ": ", NULL};
    cause = st_cut_at_any(cause, details);
    bool is_overflow = st_slice_is(cause, "stack-overflow");
    unsigned signal = st_signal_of(cause);
    crash->signal = is_overflow ? ST_SIGSEGV : signal;
    crash->is_no_overflow = signal && !is_tsan;
    crash->cause = signal ? NULL : st_parser_string(parser, cause);
}

/* The kind of error, without the values. */
static struct st_slice undefined_kind(struct st_slice message)
{
    static const char *const kinds[][2] = {
        {"shift exponent ", "shift exponent"},
        {"left shift of ", "left shift out of range"},
        {"index ", "index out of bounds"},
        {"negation of ", "negation overflow"},
        {"division of ", "division overflow"},
        {"load of value ", "load of an invalid value"},
        {"implicit conversion ", "implicit conversion changed the value"},
        {"pointer index expression ", "pointer overflow"},
    };
    for (size_t i = 0; i < ST_COUNT(kinds); i++) {
        if (st_slice_starts(message, kinds[i][0])) {
            return st_slice_of(kinds[i][1]);
        }
    }
    const char *values = st_find(message, ": ");
    return values ? st_slice_before(message, values) : message;
}

/* One report lists all leaks, but each is a fault of its own. */
static bool read_leak(struct st_log_parser *parser)
{
    struct st_crash *crash = &parser->parsed.crash;
    if (parser->lines_taken == 0) {
        crash->pid = parser->previous ? parser->previous->pid : 0;
        crash->cause = "detected memory leaks";
        parser->ending = ST_ENDS_LATER;
    }
    return crash->frames.count == 0;
}

/* The line that says whose stack comes next. */
static bool read_role(struct st_log_parser *parser, struct st_slice line)
{
    static const char *const openings[] = {
        "Previous ",      "previously allocated by ",
        "READ of size",   "WRITE of size",
        "Read of size",   "Write of size",
        "Atomic ",        "freed by ",
        "allocated by ",  "Direct leak ",
        "Indirect leak",  "Location is ",
        "Mutex M",        "Thread T",
        "Address 0x",     "Uninitialized value ",
        "allocated here", NULL,
    };
    const char *start = st_find_any(line, openings);
    if (start) {
        line = st_slice_from(line, start);
        line.length -= st_slice_ends(line, ":");
        parser->role = st_parser_string(parser, line);
    }
    return start;
}

static void add_thread(struct st_log_parser *parser, bool crashed)
{
    struct st_slice role = st_slice_of(parser->role);
    struct st_slice name = {0};
    if (st_find(role, "main thread")) {
        name = st_slice_of("T0");
    } else if (st_search(&role, "by T%d", NULL) || st_search(&role, "thread T%d", NULL)) {
        name = st_last_word(st_slice_before(st_slice_of(parser->role), role.text));
    }
    st_parser_add_thread(parser, 0, name, crashed);
}

static void add_frame(struct st_log_parser *parser, const struct sanitizer_frame *frame)
{
    /* The runtime writes each inline as a frame of its own, so to look one up would repeat them. */
    struct st_raw_frame raw = {.symbol = st_parser_text(parser, frame->function)};
    if (frame->path.length && !frame->file.length) {
        raw.kind = ST_RAW_ELF;
        raw.file = st_parsed_crash_file(&parser->parsed, frame->path, frame->build_id, 0);
        raw.offset = frame->offset;
        raw.is_moved = !frame->is_markup || parser->parsed.crash.cause || parser->has_title;
        raw.is_return = !raw.is_moved && !frame->is_exact;
    }
    struct st_crash_frame *added = st_parser_add_frame(
        parser, frame->prefix, frame->number, frame->has_pc ? frame->pc : frame->offset, &raw);
    if (raw.kind == ST_RAW_NONE) {
        struct symtrail_result *result = &added->result;
        result->module = st_text_chars(st_parser_text(parser, frame->path));
        result->frame.file = st_text_chars(st_parser_text(parser, frame->file));
        result->frame.line = (uint32_t)frame->line;
        result->frame.column = (uint32_t)frame->column;
        result->reason = frame->file.length ? SYMTRAIL_COMPLETE : result->reason;
    }
}

/* It ends with the place of one of the frames, where the runtime knew no better. */
static void read_summary(struct st_log_parser *parser, struct st_slice line)
{
    struct sanitizer_frame place = {0};
    if (!parse_markup(parser, line, &place)) {
        take_module(&line, &place);
    }
    const struct st_parsed_crash *parsed = &parser->parsed;
    for (size_t i = 0; place.path.length && i < parsed->crash.frames.count; i++) {
        const struct st_raw_frame *raw = &parsed->raw_frames.items[i];
        if (raw->file && raw->offset == place.offset) {
            parser->use = (struct st_line_use){.display = ST_SHOW_ANNOTATED, .frame = i};
            break;
        }
    }
    parser->is_over = true;
}

static bool read_frame(struct st_log_parser *parser, const struct sanitizer_frame *frame)
{
    struct st_crash *crash = &parser->parsed.crash;
    bool is_first = crash->threads.count == 0;
    if (is_first || st_parser_starts_new_stack(parser, frame->number)) {
        if (!is_first && !parser->has_title) {
            return false;
        }
        add_thread(parser, is_first);
    }
    if (!frame->has_pc && !parser->has_title) {
        crash->format = "tsan";
    }
    if (frame->is_markup && !parser->has_title && !crash->cause) {
        crash->format = "llvm-markup";
        crash->is_printed_by_program = true;
    }
    add_frame(parser, frame);
    return true;
}

static bool read_line(struct st_log_parser *parser, struct st_slice line)
{
    struct st_crash *crash = &parser->parsed.crash;
    struct sanitizer_frame frame;
    struct st_slice tool;
    struct st_slice cause;
    if (parser->lines_taken == 0) {
        parser->ending = ST_ENDS_AT_ROOT;
    }
    if (!parser->has_title && crash->frames.count == 0 && parser->lines_skipped > MOST_NOTES) {
        parser->is_over = true;
        return false;
    }
    if (parse_frame(line, &frame) ||
        (parse_markup(parser, line, &frame) && !st_find(frame.prefix, "SUMMARY: "))) {
        return read_frame(parser, &frame);
    }
    if (st_markup_read_context(parser->markup, &parser->origin, line)) {
        parser->use.display = ST_SHOW_NOTHING;
        return true;
    }

    if (parse_title(line, &tool, &cause)) {
        if (!st_parser_take_title(parser)) {
            return false;
        }
        read_title(parser, line, tool, cause);
        parser->ending = ST_ENDS_LATER;
        return true;
    }
    if (parse_undefined(line, &cause)) {
        if (parser->lines_taken == 0) {
            crash->cause = st_parser_string(parser, undefined_kind(cause));
        }
        return parser->lines_taken == 0;
    }
    if (st_search(&line, "SUMMARY: %sSanitizer", NULL)) {
        read_summary(parser, line);
        return true;
    }
    return (!is_leak(line) || read_leak(parser)) && read_role(parser, line);
}

bool st_read_quoted_sanitizer_line(struct st_log_parser *parser, struct st_slice line)
{
    struct sanitizer_frame frame;
    if (!parse_frame(line, &frame)) {
        return read_role(parser, line);
    }
    if (frame.number == 0 || parser->parsed.crash.frames.count == 0) {
        if (!parser->role) {
            parser->role = ST_QUOTED_ROLE;
        }
        add_thread(parser, false);
    }
    add_frame(parser, &frame);
    return true;
}

static const char *const keywords[] = {
    "Sanitizer: ", "runtime error: ", "irect leak of ", "+0x", "{{{", NULL};

const struct st_log_format st_format_sanitizer = {
    .name = "asan",
    .keywords = keywords,
    .begins = begins,
    .read = read_line,
};

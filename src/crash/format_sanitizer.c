/*
 * Reports of ASan, TSan and the other sanitizers. An offset is an ELF address that the runtime has
 * already moved into the call.
 *
 *     #1 0x55ef9b12dfe5  (/opt/app+0xddfe5) (BuildId: 17ad806a)
 *     #1 <null> <null> (app+0xd0172) (BuildId: 7a81a1d9)
 *     #1 0x55ef9b12dfe5 in main /src/app.c:12:3
 */
#include "crash/format.h"
#include "crash/signals.h"

struct frame_line {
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
};

/* The parenthesis that the text's last character closes. Paths and names may have their own. */
static const char *opening_of_last(struct st_slice text)
{
    size_t depth = 0;
    for (size_t i = text.length; i-- > 0;) {
        depth += text.text[i] == ')';
        if (text.text[i] == '(' && --depth == 0) {
            return text.text + i;
        }
    }
    return NULL;
}

static void take_module(struct st_slice *line, struct frame_line *frame)
{
    struct st_slice id;
    if (st_match_last(line, "(BuildId: ", "%s)", &id)) {
        frame->build_id = id;
    }

    struct st_slice left = *line;
    const char *opening = st_slice_ends(left, ")") ? opening_of_last(left) : NULL;
    if (opening && st_match_last(&left, "+0x", "%x)", &frame->offset) &&
        left.text + left.length > opening + 1 && !st_is_blank(left.text[left.length])) {
        frame->path = st_slice_from(left, opening + 1);
        *line = st_slice_trim(st_slice_before(*line, opening));
    }
}

static void take_names(struct st_slice names, struct frame_line *frame)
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

static bool parse_frame(struct st_slice line, struct frame_line *frame)
{
    *frame = (struct frame_line){0};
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

static bool begins(struct st_slice line)
{
    struct frame_line frame;
    return parse_title(line, NULL, NULL) || (parse_frame(line, &frame) && frame.path.length &&
                                             (frame.has_pc || st_find(line, "<null>")));
}

static void read_title(struct st_reading *reading, struct st_slice line, struct st_slice tool,
                       struct st_slice cause)
{
    struct st_crash *crash = &reading->evidence.crash;
    if (!st_search(&line, "==%d==", &crash->pid) && !st_search(&line, "(pid=%d)", &crash->pid)) {
        crash->pid = 0;
    }
    if (st_slice_ends(tool, "Thread")) {
        crash->format = "tsan";
    }

    static const char *const details[] = {" on ", " (", ": "};
    for (size_t i = 0; i < ST_COUNT(details); i++) {
        const char *detail = st_find(cause, details[i]);
        cause = detail ? st_slice_before(cause, detail) : cause;
    }
    bool is_overflow = st_slice_equal(cause, st_slice_of("stack-overflow"));
    unsigned signal = st_signal_of(cause);
    crash->signal = is_overflow ? ST_SIGSEGV : signal;
    crash->cause = signal ? NULL : st_reading_text(reading, cause);
}

/* The line that says whose stack comes next. */
static bool read_role(struct st_reading *reading, struct st_slice line)
{
    static const char *const openings[] = {
        "Previous ",     "previously allocated by ",
        "READ of size",  "WRITE of size",
        "Read of size",  "Write of size",
        "Atomic ",       "freed by ",
        "allocated by ", "Direct leak ",
        "Indirect leak", "Location is ",
        "Mutex M",       "Thread T",
        "Address 0x",    "Uninitialized value ",
    };
    for (size_t i = 0; i < ST_COUNT(openings); i++) {
        const char *start = st_find(line, openings[i]);
        if (start) {
            line = st_slice_from(line, start);
            line.length -= st_slice_ends(line, ":");
            reading->role = st_reading_text(reading, line);
            return true;
        }
    }
    return false;
}

static void add_thread(struct st_reading *reading)
{
    struct st_slice role = st_text_slice(reading->role);
    struct st_slice name = {0};
    if (st_find(role, "main thread")) {
        name = st_slice_of("T0");
    } else if (st_search(&role, "by T%d", NULL) || st_search(&role, "thread T%d", NULL)) {
        name = st_last_word(st_slice_before(st_text_slice(reading->role), role.text));
    }
    st_reading_add_thread(reading, 0, name, reading->stage++ == 0);
}

static void add_frame(struct st_reading *reading, const struct frame_line *frame)
{
    struct st_crash *crash = &reading->evidence.crash;
    if (crash->threads.count == 0 || st_reading_restarts(reading, frame->number)) {
        add_thread(reading);
    }
    if (!frame->has_pc && !reading->has_title) {
        crash->format = "tsan";
    }

    /* The runtime writes each inline as a frame of its own, so to look one up would repeat them. */
    struct st_clue clue = {.symbol = st_reading_text(reading, frame->function)};
    if (frame->path.length && !frame->file.length) {
        clue.kind = ST_CLUE_ELF;
        clue.image = st_evidence_image(&reading->evidence, frame->path, frame->build_id, 0);
        clue.offset = frame->offset;
    }
    struct st_crash_frame *added = st_reading_add_frame(
        reading, frame->prefix, frame->number, frame->has_pc ? frame->pc : frame->offset, &clue);
    if (added && clue.kind == ST_CLUE_NONE) {
        struct symtrail_result *result = &added->result;
        result->frame = (struct symtrail_frame){
            .function = clue.symbol,
            .file = st_reading_text(reading, frame->file),
            .line = (uint32_t)frame->line,
            .column = (uint32_t)frame->column,
        };
        result->module = st_reading_text(reading, frame->path);
        result->reason = frame->file.length ? SYMTRAIL_COMPLETE
                         : clue.symbol      ? SYMTRAIL_NO_LINE
                                            : SYMTRAIL_UNMAPPED;
    }
}

/* It ends with the place of one of the frames, where the runtime knew no better. */
static void read_summary(struct st_reading *reading, struct st_slice line)
{
    struct frame_line place = {0};
    take_module(&line, &place);
    const struct st_evidence *evidence = &reading->evidence;
    for (size_t i = 0; place.path.length && i < evidence->crash.frames.count; i++) {
        const struct st_clue *clue = &evidence->clues.items[i];
        if (clue->image && clue->offset == place.offset) {
            reading->use = (struct st_line_use){.look = ST_LOOK_ANNOTATED, .frame = i};
            break;
        }
    }
    reading->is_over = true;
}

static bool read_line(struct st_reading *reading, struct st_slice line)
{
    struct frame_line frame;
    struct st_slice tool;
    struct st_slice cause;
    if (parse_frame(line, &frame)) {
        if (!reading->has_title && st_reading_restarts(reading, frame.number)) {
            return false;
        }
        add_frame(reading, &frame);
        return true;
    }

    if (parse_title(line, &tool, &cause)) {
        if (!st_reading_take_title(reading)) {
            return false;
        }
        read_title(reading, line, tool, cause);
        return true;
    }
    if (st_search(&line, "SUMMARY: %sSanitizer", NULL)) {
        read_summary(reading, line);
        return true;
    }
    return read_role(reading, line);
}

const struct st_log_format st_format_sanitizer = {"asan", begins, read_line};

/*
 * Android's tombstones, as files and in logcat. An address is an ELF address, already in the call.
 *
 *     pid: 70, tid: 71, name: worker  >>> com.example <<<
 *     signal 11 (SIGSEGV), code 1 (SEGV_MAPERR), fault addr 0x0
 *       #01 pc 000000000004a1c8  /data/base.apk!libx.so (offset 0x5000) (f(int)+24) (BuildId: ab12)
 */
#include "tools/crash/formats/sanitizer.h"
#include "tools/crash/signals.h"

enum tombstone_stage {
    BEFORE_STACK,
    IN_MESSAGE, /* an abort message of several lines */
    AFTER_MESSAGE,
    IN_STACK,
    IN_LOG, /* the last lines that the process logged, which may have the crash once more */
};

struct tombstone_state {
    bool is_numbered; /* the last frame's number was not 0 */
};

struct tombstone_frame {
    struct st_slice prefix;
    uint64_t number;
    uint64_t pc;
    struct st_slice path;
    struct st_slice build_id;
    uint64_t archive_offset;
    struct st_slice function;
    uint64_t function_offset;
};

static bool parse_frame(struct st_slice line, struct tombstone_frame *frame)
{
    *frame = (struct tombstone_frame){0};
    if (!st_search_frame_number(&line, &frame->prefix, &frame->number) ||
        !st_match(&line, "pc %x ", &frame->pc)) {
        return false;
    }

    struct st_slice id;
    if (st_match_last(&line, "(BuildId: ", "%s)", &id)) {
        frame->build_id = id;
    }
    st_match(&line, "(offset %x) ", &frame->archive_offset); /* where old versions have it */
    const char *more = st_slice_ends(line, ")") ? st_find(line, " (") : NULL;
    frame->path = more ? st_slice_trim(st_slice_before(line, more)) : line;
    if (more) {
        line = st_slice_from(line, more);
        st_match(&line, " (deleted)");
        st_match(&line, " (offset %x)", &frame->archive_offset);
        if (st_match(&line, " (")) {
            line.length -= !st_match_last(&line, "+", "%d)", &frame->function_offset);
            frame->function = line;
        }
    }
    return true;
}

static bool is_title(struct st_slice line)
{
    return st_slice_ends(line, "*** *** *** ***");
}

static bool parse_thread(struct st_slice line, uint64_t *pid, uint64_t *tid, struct st_slice *name,
                         struct st_slice *program)
{
    return st_search(&line, "pid: %d,%stid: %d", pid, NULL, tid) &&
           (st_match(&line, ", name: %s>>>%s<<<", name, program) ||
            st_match(&line, "%s>>>%s<<<", name, program));
}

static bool begins(struct st_slice line)
{
    struct tombstone_frame frame;
    return is_title(line) || parse_thread(line, NULL, NULL, NULL, NULL) ||
           parse_frame(line, &frame);
}

static void add_frame(struct st_log_parser *parser, const struct tombstone_frame *frame,
                      uint64_t number)
{
    struct st_raw_frame raw = {
        .kind = ST_RAW_ELF,
        .file = st_parsed_crash_file(&parser->parsed, frame->path, frame->build_id,
                                     frame->archive_offset),
        .offset = frame->pc,
        .is_moved = number > 0,
        .symbol = st_parser_text(parser, frame->function),
        .symbol_offset = frame->function_offset,
        .has_symbol_offset = frame->function_offset > 0,
    };
    st_parser_add_frame(parser, frame->prefix, number, frame->pc, &raw);
}

/* The message's stacks stand between the crashed thread's heading and its frames. */
static void add_frame_after_message(struct st_log_parser *parser,
                                    const struct tombstone_frame *frame)
{
    struct st_crash *crash = &parser->parsed.crash;
    struct st_crash_thread *crashed = crash->threads.items;
    add_frame(parser, frame, frame->number);

    /* The frame moves from the last thread to the crashed one. */
    struct st_crash_thread *last = st_vec_last(&crash->threads);
    if (--last->frame_count == 0) {
        last->first_frame = crash->frames.count;
    }
    if (crashed->frame_count++ == 0) {
        crashed->first_frame = crash->frames.count - 1;
    }
}

static bool read_frame(struct st_log_parser *parser, const struct tombstone_frame *frame)
{
    const struct st_crash *crash = &parser->parsed.crash;

    /* A file goes on with the other threads; logcat has only the one. */
    bool is_logged = st_slice_trim(frame->prefix).length > 0;
    parser->ending = is_logged || !parser->has_title ? ST_ENDS_AT_ROOT : ST_ENDS_LATER;
    if (parser->stage == AFTER_MESSAGE) {
        add_frame_after_message(parser, frame);
        return true;
    }

    /* Some crash reporters number every frame 0. */
    struct tombstone_state *state = parser->state;
    bool is_unnumbered = frame->number == 0 && parser->stage == IN_STACK &&
                         parser->lines_skipped == 0 && parser->parsed.raw_frames.count > 0 &&
                         !state->is_numbered;
    state->is_numbered = frame->number > 0;
    if (!is_unnumbered && (parser->role || st_parser_starts_new_stack(parser, frame->number))) {
        if (!parser->has_title && !crash->pid && !parser->role) {
            return false;
        }
        st_parser_add_thread(parser, 0, (struct st_slice){0}, false);
    }

    parser->stage = IN_STACK;
    add_frame(parser, frame, is_unnumbered ? parser->last_number + 1 : frame->number);
    return true;
}

/* It may quote a sanitizer's report or ART's list of threads, which are not crashes of their own.
 */
static bool read_message(struct st_log_parser *parser, struct st_slice line)
{
    struct st_crash *crash = &parser->parsed.crash;
    struct tombstone_frame frame;
    if (st_slice_is(st_last_word(line), "backtrace:")) {
        parser->role = NULL;
        parser->stage = crash->threads.count > 1 ? AFTER_MESSAGE : BEFORE_STACK;
    } else if (!parse_frame(line, &frame)) {
        st_read_quoted_sanitizer_line(parser, line);
    } else {
        if (frame.number == 0 || crash->frames.count == 0) {
            parser->role = ST_QUOTED_ROLE;
            st_parser_add_thread(parser, 0, (struct st_slice){0}, false);
        }
        add_frame(parser, &frame, frame.number);
    }
    return true;
}

static bool read_cause(struct st_log_parser *parser, struct st_slice line)
{
    struct st_crash *crash = &parser->parsed.crash;
    struct st_slice text;
    if (crash->frames.count == 0 && st_search(&line, "Abort message: %s", &text)) {
        if (crash->threads.count == 1 && st_slice_starts(text, "'") &&
            (text.length == 1 || !st_slice_ends(text, "'"))) {
            parser->stage = IN_MESSAGE;
            st_scan_drop(&text, 1);
        }
    } else if (!st_search(&line, "Cause: %s", &text)) {
        return false;
    }
    crash->cause = crash->cause ? crash->cause : st_parser_string(parser, text);
    return true;
}

/* "backtrace:"; or from MTE and GWP-ASan, "deallocated by thread 70:". */
static bool read_heading(struct st_log_parser *parser, struct st_slice line)
{
    struct st_slice left = line;
    if (st_match_last(&left, "allocated by thread ", "%d:", NULL)) {
        const char *start = st_find_last(line, st_slice_ends(left, "de") ? "deall" : "allocated");
        line.length--;
        parser->role = st_parser_string(parser, st_slice_from(line, start ? start : line.text));
    } else if (!st_search(&line, "backtrace:%$")) {
        return false;
    }
    parser->stage = BEFORE_STACK;
    return true;
}

static bool read_thread(struct st_log_parser *parser, uint64_t pid, uint64_t tid,
                        struct st_slice name, struct st_slice program)
{
    struct st_crash *crash = &parser->parsed.crash;
    bool is_first = crash->threads.count == 0;
    if (!is_first && (pid != crash->pid || tid == crash->threads.items[0].tid)) {
        return false;
    }
    crash->pid = pid;
    crash->program = st_parser_string(parser, program);
    parser->role = NULL;
    parser->stage = BEFORE_STACK;
    parser->ending = ST_ENDS_LATER;
    st_parser_add_thread(parser, tid, name, is_first);
    return true;
}

static bool is_of_log(struct st_log_parser *parser, struct st_slice line)
{
    if (st_slice_starts(line, "--------- log ") ||
        st_slice_starts(line, "--------- tail end of log ")) {
        parser->stage = IN_LOG;
        return true;
    }
    return parser->stage == IN_LOG && st_match(&line, "%d-%d %d:", NULL, NULL, NULL);
}

static bool read_line(struct st_log_parser *parser, struct st_slice line)
{
    struct st_crash *crash = &parser->parsed.crash;
    uint64_t pid;
    uint64_t tid;
    struct st_slice name;
    struct st_slice text;
    struct tombstone_frame frame;
    parser->parsed.is_from_android = true;
    if (is_of_log(parser, line)) {
        return true;
    }
    if (parser->stage != IN_MESSAGE && parse_frame(line, &frame)) {
        return read_frame(parser, &frame);
    }
    if (is_title(line)) {
        return st_parser_take_title(parser);
    }
    if (parse_thread(line, &pid, &tid, &name, &text)) {
        return read_thread(parser, pid, tid, name, text);
    }
    if (parser->stage == IN_MESSAGE) {
        return read_message(parser, line);
    }

    if (crash->frames.count == 0 && st_search(&line, "signal %w (SIG", &text)) {
        crash->signal = st_signal_of(text);
        return true;
    }
    parser->is_over = st_find(line, "Tombstone written to: ");
    return parser->is_over || read_cause(parser, line) || read_heading(parser, line);
}

static const char *const keywords[] = {"*** *** ", ">>>", " pc ", "\tpc ", NULL};

const struct st_log_format st_format_tombstone = {
    .name = "android-tombstone",
    .keywords = keywords,
    .begins = begins,
    .read = read_line,
    .state_size = sizeof(struct tombstone_state),
};

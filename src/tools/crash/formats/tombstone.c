/*
 * Android's tombstones, as files and in logcat. An address is an ELF address, already in the call.
 *
 *     pid: 70, tid: 71, name: worker  >>> com.example <<<
 *     signal 11 (SIGSEGV), code 1 (SEGV_MAPERR), fault addr 0x0
 *       #01 pc 000000000004a1c8  /data/base.apk!libx.so (offset 0x5000) (f(int)+24) (BuildId: ab12)
 */
#include "tools/crash/formats/sanitizer.h"
#include "tools/crash/signals.h"

enum stage {
    BEFORE_STACK,
    IN_MESSAGE, /* an abort message of several lines */
    AFTER_MESSAGE,
    IN_STACK,
    IN_LOG, /* the last lines that the process logged, which may have the crash once more */
};

struct frame_line {
    struct st_slice prefix;
    uint64_t number;
    uint64_t pc;
    struct st_slice path;
    struct st_slice build_id;
    uint64_t archive_offset;
    struct st_slice function;
    uint64_t function_offset;
};

static bool parse_frame(struct st_slice line, struct frame_line *frame)
{
    *frame = (struct frame_line){0};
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
    struct frame_line frame;
    return is_title(line) || parse_thread(line, NULL, NULL, NULL, NULL) ||
           parse_frame(line, &frame);
}

static void add_frame(struct st_reading *reading, const struct frame_line *frame, uint64_t number)
{
    struct st_raw_frame clue = {
        .kind = ST_RAW_ELF,
        .image = st_parsed_crash_file(&reading->evidence, frame->path, frame->build_id,
                                      frame->archive_offset),
        .offset = frame->pc,
        .is_moved = number > 0,
        .symbol = st_reading_text(reading, frame->function),
        .symbol_offset = frame->function_offset,
        .has_symbol_offset = frame->function_offset > 0,
    };
    st_reading_add_frame(reading, frame->prefix, number, frame->pc, &clue);
}

/* The message's stacks stand between the crashed thread's heading and its frames. */
static void add_frame_after_message(struct st_reading *reading, const struct frame_line *frame)
{
    struct st_crash *crash = &reading->evidence.crash;
    struct st_crash_thread *crashed = crash->threads.items;
    add_frame(reading, frame, frame->number);
    st_reading_disown_frame(reading);
    if (!crash->failed && crashed->frame_count++ == 0) {
        crashed->first_frame = crash->frames.count - 1;
    }
}

static bool read_frame(struct st_reading *reading, const struct frame_line *frame)
{
    const struct st_crash *crash = &reading->evidence.crash;

    /* A file goes on with the other threads; logcat has only the one. */
    bool is_logged = st_slice_trim(frame->prefix).length > 0;
    reading->ending = is_logged || !reading->has_title ? ST_ENDS_AT_ROOT : ST_ENDS_LATER;
    if (reading->stage == AFTER_MESSAGE) {
        add_frame_after_message(reading, frame);
        return true;
    }

    /* Some crash reporters number every frame 0. */
    bool is_unnumbered = frame->number == 0 && reading->stage == IN_STACK &&
                         reading->lines_skipped == 0 && reading->evidence.clues.count > 0 &&
                         !reading->is_numbered;
    reading->is_numbered = frame->number > 0;
    if (!is_unnumbered && (reading->role || st_reading_restarts(reading, frame->number))) {
        if (!reading->has_title && !crash->pid && !reading->role) {
            return false;
        }
        st_reading_add_thread(reading, 0, (struct st_slice){0}, false);
    }

    reading->stage = IN_STACK;
    add_frame(reading, frame, is_unnumbered ? reading->last_number + 1 : frame->number);
    return true;
}

/* It may quote a sanitizer's report or ART's list of threads, which are not crashes of their own.
 */
static bool read_message(struct st_reading *reading, struct st_slice line)
{
    struct st_crash *crash = &reading->evidence.crash;
    struct frame_line frame;
    if (st_slice_is(st_last_word(line), "backtrace:")) {
        reading->role = NULL;
        reading->stage = crash->threads.count > 1 ? AFTER_MESSAGE : BEFORE_STACK;
    } else if (!parse_frame(line, &frame)) {
        st_read_quoted_sanitizer_line(reading, line);
    } else {
        if (frame.number == 0 || crash->frames.count == 0) {
            reading->role = st_reading_text(reading, st_slice_of(ST_QUOTED_ROLE));
            st_reading_add_thread(reading, 0, (struct st_slice){0}, false);
        }
        add_frame(reading, &frame, frame.number);
    }
    return true;
}

static bool read_cause(struct st_reading *reading, struct st_slice line)
{
    struct st_crash *crash = &reading->evidence.crash;
    struct st_slice text;
    if (crash->frames.count == 0 && st_search(&line, "Abort message: %s", &text)) {
        if (crash->threads.count == 1 && st_slice_starts(text, "'") &&
            (text.length == 1 || !st_slice_ends(text, "'"))) {
            reading->stage = IN_MESSAGE;
            st_scan_drop(&text, 1);
        }
    } else if (!st_search(&line, "Cause: %s", &text)) {
        return false;
    }
    crash->cause = crash->cause ? crash->cause : st_reading_text(reading, text);
    return true;
}

/* "backtrace:"; or from MTE and GWP-ASan, "deallocated by thread 70:". */
static bool read_heading(struct st_reading *reading, struct st_slice line)
{
    struct st_slice left = line;
    if (st_match_last(&left, "allocated by thread ", "%d:", NULL)) {
        const char *start = st_find_last(line, st_slice_ends(left, "de") ? "deall" : "allocated");
        line.length--;
        reading->role = st_reading_text(reading, st_slice_from(line, start ? start : line.text));
    } else if (!st_search(&line, "backtrace:%$")) {
        return false;
    }
    reading->stage = BEFORE_STACK;
    return true;
}

static bool read_thread(struct st_reading *reading, uint64_t pid, uint64_t tid,
                        struct st_slice name, struct st_slice program)
{
    struct st_crash *crash = &reading->evidence.crash;
    bool is_first = crash->threads.count == 0;
    if (!is_first && (pid != crash->pid || tid == crash->threads.items[0].tid)) {
        return false;
    }
    crash->pid = pid;
    crash->program = st_reading_text(reading, program);
    reading->role = NULL;
    reading->stage = BEFORE_STACK;
    reading->ending = ST_ENDS_LATER;
    st_reading_add_thread(reading, tid, name, is_first);
    return true;
}

static bool is_of_log(struct st_reading *reading, struct st_slice line)
{
    if (st_slice_starts(line, "--------- log ") ||
        st_slice_starts(line, "--------- tail end of log ")) {
        reading->stage = IN_LOG;
        return true;
    }
    return reading->stage == IN_LOG && st_match(&line, "%d-%d %d:", NULL, NULL, NULL);
}

static bool read_line(struct st_reading *reading, struct st_slice line)
{
    struct st_crash *crash = &reading->evidence.crash;
    uint64_t pid;
    uint64_t tid;
    struct st_slice name;
    struct st_slice text;
    struct frame_line frame;
    if (is_of_log(reading, line)) {
        return true;
    }
    if (reading->stage != IN_MESSAGE && parse_frame(line, &frame)) {
        return read_frame(reading, &frame);
    }
    if (is_title(line)) {
        return st_reading_take_title(reading);
    }
    if (parse_thread(line, &pid, &tid, &name, &text)) {
        return read_thread(reading, pid, tid, name, text);
    }
    if (reading->stage == IN_MESSAGE) {
        return read_message(reading, line);
    }

    if (crash->frames.count == 0 && st_search(&line, "signal %w (SIG", &text)) {
        crash->signal = st_signal_of(text);
        return true;
    }
    reading->is_over = st_find(line, "Tombstone written to: ");
    return reading->is_over || read_cause(reading, line) || read_heading(reading, line);
}

const struct st_log_format st_format_tombstone = {"android-tombstone", begins, read_line};

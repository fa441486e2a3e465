/*
 * Android's tombstones, as files and in logcat. An address is an ELF address, already in the call.
 *
 *     pid: 70, tid: 71, name: worker  >>> com.example <<<
 *     signal 11 (SIGSEGV), code 1 (SEGV_MAPERR), fault addr 0x0
 *       #01 pc 000000000004a1c8  /data/base.apk!libx.so (offset 0x5000) (f(int)+24) (BuildId: ab12)
 */
#include "crash/format.h"
#include "crash/signals.h"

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
    return st_search(&line, "pid: %d,%stid: %d, name: %s>>>%s<<<", pid, NULL, tid, name, program);
}

static bool begins(struct st_slice line)
{
    struct frame_line frame;
    return is_title(line) || parse_thread(line, NULL, NULL, NULL, NULL) ||
           parse_frame(line, &frame);
}

static bool read_frame(struct st_reading *reading, const struct frame_line *frame)
{
    if (st_reading_restarts(reading, frame->number)) {
        if (!reading->has_title && !reading->evidence.crash.pid) {
            return false;
        }
        st_reading_add_thread(reading, 0, (struct st_slice){0}, false);
    }

    struct st_clue clue = {
        .kind = ST_CLUE_ELF,
        .image = st_evidence_image(&reading->evidence, frame->path, frame->build_id,
                                   frame->archive_offset),
        .offset = frame->pc,
        .symbol = st_reading_text(reading, frame->function),
        .symbol_offset = frame->function_offset,
        .has_symbol_offset = frame->function_offset > 0,
    };
    st_reading_add_frame(reading, frame->prefix, frame->number, frame->pc, &clue);
    return true;
}

static bool read_line(struct st_reading *reading, struct st_slice line)
{
    struct st_crash *crash = &reading->evidence.crash;
    struct frame_line frame;
    if (parse_frame(line, &frame)) {
        return read_frame(reading, &frame);
    }
    if (is_title(line)) {
        return st_reading_take_title(reading);
    }

    uint64_t pid;
    uint64_t tid;
    struct st_slice name;
    struct st_slice text;
    if (parse_thread(line, &pid, &tid, &name, &text)) {
        bool is_first = crash->pid == 0;
        if (is_first ? crash->frames.count > 0 : pid != crash->pid) {
            return false;
        }
        crash->pid = pid;
        crash->program = st_reading_text(reading, text);
        st_reading_add_thread(reading, tid, name, is_first);
        return true;
    }

    if (crash->frames.count == 0 && st_search(&line, "signal %w (SIG", &text)) {
        crash->signal = st_signal_of(text);
        return true;
    }
    if (!crash->cause &&
        (st_search(&line, "Abort message: %s", &text) || st_search(&line, "Cause: %s", &text))) {
        crash->cause = st_reading_text(reading, text);
        return true;
    }
    if (st_search(&line, "backtrace:%$")) {
        return true;
    }
    reading->is_over = st_find(line, "Tombstone written to: ");
    return reading->is_over;
}

const struct st_log_format st_format_tombstone = {"android-tombstone", begins, read_line};

/*
 * The kernel's oopses, warnings and panics. A frame is a symbol and an offset, so KASLR is no
 * matter.
 *
 *     RIP: 0010:drv_read+0x1a/0x40 [drv]
 *     Call Trace:
 *      ? vfs_read+0x9d/0x150
 */
#include <limits.h>
#include <stdio.h>

#include "crash/format.h"

#define MOST_LINES_IN_TITLE 24 /* Arm explains the fault between its two titles */

enum stage {
    BEFORE_TRACE,
    IN_TRACE,
    AFTER_END,
};

struct frame_line {
    struct st_slice before;
    struct st_slice symbol;
    uint64_t offset;
    uint64_t size;
    struct st_slice module;
    struct st_slice build_id;
    bool is_exact; /* the place of the fault or the interrupt, and not a return address */
};

static bool parse_frame(struct st_slice line, struct frame_line *frame)
{
    *frame = (struct frame_line){0};
    const char *plus = st_find_last(line, "+0x");
    struct st_slice rest = plus ? st_slice_from(line, plus) : line;
    if (!plus || !st_match(&rest, "+%x/0x%x", &frame->offset, &frame->size)) {
        return false;
    }

    struct st_slice module;
    if (st_match(&rest, " [%s]", &module)) {
        frame->module = st_scan_word(&module);
        frame->build_id = st_scan_word(&module);
    }

    frame->symbol = st_last_word(st_slice_before(line, plus));
    const char *colon = st_find_last(frame->symbol, ":");
    frame->symbol = colon ? st_slice_from(frame->symbol, colon + 1) : frame->symbol;
    frame->before = st_slice_trim(st_slice_before(line, frame->symbol.text));
    frame->is_exact = st_match(&rest, " (P)") || st_find(frame->before, "IP: ") ||
                      st_slice_ends(frame->before, "IP:") || st_slice_ends(frame->before, "pc :") ||
                      st_slice_ends(frame->before, "PC is at");
    return frame->symbol.length > 0 && rest.length == 0;
}

/* The link register, which may or may not be a caller. */
static bool is_register(const struct frame_line *frame)
{
    return st_slice_ends(frame->before, "lr :") || st_slice_ends(frame->before, "ra :") ||
           st_slice_ends(frame->before, "LR is at");
}

/* The part of a title line that says what went wrong, or NULL. */
static const char *find_title(struct st_slice line)
{
    static const char *const titles[] = {
        "kernel BUG at ",           "BUG: ",          "Oops: ",
        "Unable to handle kernel",  "WARNING: CPU: ", "Kernel panic - ",
        "general protection fault",
    };
    for (size_t i = 0; i < ST_COUNT(titles); i++) {
        const char *title = st_find(line, titles[i]);
        if (title && (title == line.text || strchr(" ]>", title[-1]))) {
            return st_find(line, "---[ end ") ? NULL : title;
        }
    }
    return NULL;
}

static bool is_trace_title(struct st_slice line)
{
    return st_slice_ends(line, "Call Trace:") || st_slice_ends(line, "Call trace:");
}

static bool begins(struct st_slice line)
{
    struct frame_line frame;
    return find_title(line) || is_trace_title(line) || parse_frame(line, &frame);
}

static uint32_t image_of(struct st_reading *reading, const struct frame_line *frame)
{
    char name[NAME_MAX] = "vmlinux";
    if (frame->module.length) {
        snprintf(name, sizeof name, "%.*s.ko", (int)frame->module.length, frame->module.text);
    }
    uint32_t number = st_evidence_image(&reading->evidence, st_slice_of(name), frame->build_id, 0);

    /* The kernel shows the dashes in a module's name as underscores. */
    struct st_crash_image *image = number ? &reading->evidence.images.items[number - 1] : NULL;
    if (image && !image->alias && strchr(name, '_')) {
        for (char *at = name; (at = strchr(at, '_'));) {
            *at = '-';
        }
        image->alias = st_reading_text(reading, st_slice_of(name));
    }
    return number;
}

/* Debian and Ubuntu install a release's debug kernel under this name. */
static void note_release(struct st_reading *reading, struct st_slice release)
{
    struct st_evidence *evidence = &reading->evidence;
    uint32_t number = st_evidence_image_at(evidence, st_slice_of("vmlinux"));
    if (number) {
        evidence->images.items[number - 1].alias =
            st_crash_format_text(&evidence->crash, "/usr/lib/debug/boot/vmlinux-%.*s",
                                 (int)release.length, release.text);
    }
}

/* Arm and RISC-V repeat the faulting place to open the trace, and x86 does after its end. */
static bool repeats_top(const struct st_reading *reading, const struct frame_line *frame)
{
    const struct st_evidence *evidence = &reading->evidence;
    const struct st_clue *top = evidence->clues.count ? evidence->clues.items : NULL;
    return top && !top->is_return && top->offset == frame->offset &&
           (evidence->clues.count == 1 || reading->stage == AFTER_END) &&
           st_slice_equal(st_text_slice(top->symbol), frame->symbol);
}

static bool read_frame(struct st_reading *reading, const struct frame_line *frame)
{
    if (is_register(frame)) {
        return true;
    }
    if (repeats_top(reading, frame)) {
        reading->use = (struct st_line_use){.look = ST_LOOK_ANNOTATED};
        return true;
    }
    if (reading->stage == AFTER_END) {
        return false;
    }

    struct st_clue clue = {
        .kind = ST_CLUE_KERNEL_SYMBOL,
        .image = image_of(reading, frame),
        .offset = frame->offset,
        .size = frame->size,
        .is_return = !frame->is_exact && frame->offset > 0,
        .symbol = st_reading_text(reading, frame->symbol),
        .symbol_offset = frame->offset,
        .has_symbol_offset = true,
    };
    struct st_crash_frame *added = st_reading_add_frame(reading, frame->before, 0, 0, &clue);
    if (added) {
        added->is_guess = st_slice_ends(frame->before, "?");
        reading->use.look = ST_LOOK_ANNOTATED;
    }
    return true;
}

/* "CPU: 0 PID: 70 Comm: app Not tainted 6.1.0 #1", with a UID between them since Linux 6.11. */
static bool read_task(struct st_reading *reading, struct st_slice line)
{
    struct st_crash *crash = &reading->evidence.crash;
    uint64_t pid;
    struct st_slice name;
    if (crash->threads.count || !st_search(&line, "PID: %d Comm: %w", &pid, &name)) {
        return false;
    }
    const char *build = st_find(line, " #");
    if (build) {
        note_release(reading, st_last_word(st_slice_before(line, build)));
    }
    crash->pid = pid;
    crash->program = st_reading_text(reading, name);
    st_reading_add_thread(reading, pid, name, true);
    return true;
}

static bool read_line(struct st_reading *reading, struct st_slice line)
{
    struct st_crash *crash = &reading->evidence.crash;
    const char *title = find_title(line);
    if (title) {
        /* An oops has several titles, and ends in a panic if it was in an interrupt. */
        bool is_panic = st_slice_starts(st_slice_from(line, title), "Kernel panic - ");
        if (crash->frames.count > 0 || reading->lines_skipped > MOST_LINES_IN_TITLE) {
            return is_panic && reading->stage == AFTER_END && st_find(line, "Fatal exception");
        }
        if (!crash->cause) {
            crash->cause = st_reading_text(reading, st_slice_from(line, title));
        }
        return true;
    }

    struct frame_line frame;
    if (parse_frame(line, &frame)) {
        return read_frame(reading, &frame);
    }
    if (is_trace_title(line)) {
        bool is_first = reading->stage == BEFORE_TRACE;
        reading->stage = is_first ? IN_TRACE : reading->stage;
        return is_first;
    }
    if (st_find(line, "---[ end ")) {
        reading->stage = AFTER_END;
        return true;
    }

    const char *past = st_find(line, "Allocated by task ");
    past = past ? past : st_find(line, "Freed by task ");
    if (past && reading->stage == IN_TRACE) {
        struct st_slice role = st_slice_from(line, past);
        reading->role = st_reading_text(reading, st_scan_until(&role, ':'));
        st_reading_add_thread(reading, 0, (struct st_slice){0}, false);
        return true;
    }
    return read_task(reading, line);
}

const struct st_log_format st_format_oops = {"kernel-oops", begins, read_line};

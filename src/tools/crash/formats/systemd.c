/*
 * systemd-coredump, in the journal and from coredumpctl. An offset counts from the module's lowest
 * address, and is not moved into the call.
 *
 *     Process 70 (app) of user 0 dumped core.
 *     Module app with build-id 17ad806a
 *     Stack trace of thread 70:
 *     #0  0x0000550000001347 dump (app + 0x1347)
 */
#include "tools/crash/formats/format.h"
#include "tools/crash/signals.h"

enum stage {
    BEFORE_MESSAGE,
    IN_MESSAGE,
    IN_STACKS,
};

struct frame_line {
    struct st_slice prefix;
    uint64_t number;
    uint64_t pc;
    struct st_slice function;
    struct st_slice module;
    bool has_offset; /* old versions give none */
    uint64_t offset;
};

static bool parse_frame(struct st_slice line, struct frame_line *frame)
{
    *frame = (struct frame_line){0};
    if (!st_search_frame_number(&line, &frame->prefix, &frame->number) ||
        !st_match(&line, "0x%x %s (", &frame->pc, &frame->function) || !st_slice_ends(line, ")") ||
        st_slice_starts(frame->function, "in ")) {
        return false;
    }
    frame->has_offset = st_match_last(&line, " + 0x", "%x)", &frame->offset);
    line.length -= !frame->has_offset;
    frame->module = line;
    return frame->function.length > 0;
}

static bool parse_title(struct st_slice line, uint64_t *pid, struct st_slice *name)
{
    return st_search(&line, "Process %d (%s) of user %d dumped core", pid, name, NULL);
}

/* coredumpctl puts its own fields before the message. */
static bool parse_signal(struct st_slice line, struct st_slice *number)
{
    return st_search(&line, "Signal: %w (%s)%$", number, NULL);
}

static bool parse_thread(struct st_slice line, uint64_t *tid)
{
    return st_search(&line, "Stack trace of thread %d:", tid);
}

static bool begins(struct st_slice line)
{
    struct frame_line frame;
    return parse_title(line, NULL, NULL) || parse_signal(line, NULL) || parse_thread(line, NULL) ||
           (parse_frame(line, &frame) && frame.has_offset);
}

static struct st_slice known(struct st_slice name)
{
    return st_slice_equal(name, st_slice_of("n/a")) ? (struct st_slice){0} : name;
}

/* One line may name a module by its path and another by its base name. */
static struct st_crash_file *image_named(struct st_reading *reading, struct st_slice name)
{
    uint32_t number = st_parsed_crash_file_at(&reading->evidence, st_base_name(name));
    struct st_crash_file *image = number ? &reading->evidence.images.items[number - 1] : NULL;
    if (image && !image->alias && st_find(name, "/")) {
        image->alias = st_reading_text(reading, name);
    }
    return image;
}

static void add_frame(struct st_reading *reading, const struct frame_line *frame)
{
    struct st_raw_frame clue = {
        .kind = ST_RAW_RUNTIME,
        .is_return = frame->number > 0,
        .symbol = st_reading_text(reading, known(frame->function)),
    };
    const struct st_crash_file *image = frame->has_offset && known(frame->module).length
                                            ? image_named(reading, frame->module)
                                            : NULL;
    if (image) {
        clue.kind = ST_RAW_FILE;
        clue.image = (uint32_t)(image - reading->evidence.images.items) + 1;
        clue.offset = frame->offset;
    } else if (!frame->has_offset) {
        clue.kind = ST_RAW_NONE;
    }

    struct st_crash_frame *added =
        st_reading_add_frame(reading, frame->prefix, frame->number, frame->pc, &clue);
    if (added && clue.kind == ST_RAW_NONE) {
        added->result.frame.function = clue.symbol;
        added->result.module = st_reading_text(reading, known(frame->module));
        added->result.reason = clue.symbol ? SYMTRAIL_NO_LINE : SYMTRAIL_NO_SYMBOL;
    }
}

static bool read_header(struct st_reading *reading, struct st_slice line)
{
    struct st_crash *crash = &reading->evidence.crash;
    struct st_slice name;
    struct st_slice word;
    uint64_t pid;
    if (parse_signal(line, &word) && st_reading_take_title(reading)) {
        crash->signal = st_signal_of(word);
        return true;
    }
    if (reading->stage == BEFORE_MESSAGE && parse_title(line, &pid, &name)) {
        reading->stage = IN_MESSAGE;
        crash->pid = pid;
        crash->program = st_reading_text(reading, name);
        return true;
    }

    bool has_id = st_search(&line, "odule %s with build-id%_%s", &name, &word);
    if (!has_id && !st_search(&line, "Executable: %s", &name)) {
        return false;
    }
    struct st_crash_file *image = image_named(reading, name);
    if (image && has_id) {
        st_match(&word, ":%_");
        image->build_id = st_reading_text(reading, st_scan_word(&word));
    }
    return true;
}

static bool read_line(struct st_reading *reading, struct st_slice line)
{
    struct frame_line frame;
    uint64_t tid;
    if (parse_frame(line, &frame)) {
        if (st_reading_restarts(reading, frame.number)) {
            return false;
        }
        reading->stage = IN_STACKS;
        reading->ending = ST_ENDS_BEFORE_TEXT;
        add_frame(reading, &frame);
        return true;
    }
    if (parse_thread(line, &tid)) {
        st_reading_add_thread(reading, tid, (struct st_slice){0}, reading->stage != IN_STACKS);
        reading->stage = IN_STACKS;
        return true;
    }

    reading->is_over = st_find(line, "ELF object binary architecture: ");
    return reading->is_over || (reading->stage != IN_STACKS && read_header(reading, line));
}

const struct st_log_format st_format_systemd = {"systemd-coredump", begins, read_line};

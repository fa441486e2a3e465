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

enum systemd_stage {
    BEFORE_MESSAGE,
    IN_MESSAGE,
    IN_STACKS,
};

struct systemd_frame {
    struct st_slice prefix;
    uint64_t number;
    uint64_t pc;
    struct st_slice function;
    struct st_slice module;
    bool has_offset; /* old versions give none */
    uint64_t offset;
};

static bool parse_frame(struct st_slice line, struct systemd_frame *frame)
{
    *frame = (struct systemd_frame){0};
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
    struct systemd_frame frame;
    return parse_title(line, NULL, NULL) || parse_signal(line, NULL) || parse_thread(line, NULL) ||
           (parse_frame(line, &frame) && frame.has_offset);
}

static struct st_slice known(struct st_slice name)
{
    return st_slice_is(name, "n/a") ? (struct st_slice){0} : name;
}

/* One line may name a module by its path and another by its base name. */
static struct st_crash_file *file_named(struct st_log_parser *parser, struct st_slice name)
{
    struct st_crash_file *file = st_parsed_crash_file_at(&parser->parsed, st_base_name(name));
    if (!file->alias && st_find(name, "/")) {
        file->alias = st_parser_string(parser, name);
    }
    return file;
}

static void add_frame(struct st_log_parser *parser, const struct systemd_frame *frame)
{
    struct st_raw_frame raw = {
        .kind = frame->has_offset ? ST_RAW_RUNTIME : ST_RAW_NONE,
        .is_return = frame->number > 0,
        .symbol = st_parser_text(parser, known(frame->function)),
    };
    if (frame->has_offset && known(frame->module).length) {
        raw.kind = ST_RAW_FILE;
        raw.file = file_named(parser, frame->module);
        raw.offset = frame->offset;
    }

    struct st_crash_frame *added =
        st_parser_add_frame(parser, frame->prefix, frame->number, frame->pc, &raw);
    if (raw.kind == ST_RAW_NONE) {
        added->result.module = st_text_chars(st_parser_text(parser, known(frame->module)));
        added->result.reason = raw.symbol ? SYMTRAIL_NO_LINE : SYMTRAIL_NO_SYMBOL;
    }
}

static bool read_header(struct st_log_parser *parser, struct st_slice line)
{
    struct st_crash *crash = &parser->parsed.crash;
    struct st_slice name;
    struct st_slice word;
    uint64_t pid;
    if (parse_signal(line, &word) && st_parser_take_title(parser)) {
        crash->signal = st_signal_of(word);
        return true;
    }
    if (parser->stage == BEFORE_MESSAGE && parse_title(line, &pid, &name)) {
        parser->stage = IN_MESSAGE;
        crash->pid = pid;
        crash->program = st_parser_string(parser, name);
        return true;
    }

    bool has_id = st_search(&line, "odule %s with build-id%_%s", &name, &word);
    if (!has_id && !st_search(&line, "Executable: %s", &name)) {
        return false;
    }
    struct st_crash_file *file = file_named(parser, name);
    if (has_id) {
        st_match(&word, ":%_");
        file->build_id = st_parser_text(parser, st_scan_word(&word));
    }
    return true;
}

static bool read_line(struct st_log_parser *parser, struct st_slice line)
{
    struct systemd_frame frame;
    uint64_t tid;
    if (parse_frame(line, &frame)) {
        if (st_parser_starts_new_stack(parser, frame.number)) {
            return false;
        }
        parser->stage = IN_STACKS;
        parser->ending = ST_ENDS_BEFORE_TEXT;
        add_frame(parser, &frame);
        return true;
    }
    if (parse_thread(line, &tid)) {
        st_parser_add_thread(parser, tid, (struct st_slice){0}, parser->stage != IN_STACKS);
        parser->stage = IN_STACKS;
        return true;
    }

    parser->is_over = st_find(line, "ELF object binary architecture: ");
    return parser->is_over || (parser->stage != IN_STACKS && read_header(parser, line));
}

static const char *const keywords[] = {"dumped core", "Signal: ", "Stack trace of ", "+ 0x", NULL};

const struct st_log_format st_format_systemd = {
    .name = "systemd-coredump",
    .keywords = keywords,
    .begins = begins,
    .read = read_line,
};

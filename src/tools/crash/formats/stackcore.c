/*
 * Ascend's stackcore: sections, and frames that give their module's lowest address.
 *
 *     [process]
 *     crash reason:6
 *     [stack]
 *     Thread 1 (70, app)
 *     #0 0x00005500000013c9 0x0000550000000000 /opt/app
 *     [maps]
 */
#include "tools/crash/formats/ascend.h"
#include "tools/crash/signals.h"

enum stackcore_stage {
    IN_HEADER,
    IN_STACK,
    IN_MAPS,
};

bool st_parse_stackcore_frame(struct st_slice line, bool is_in_log, struct st_ascend_frame *frame)
{
    *frame = (struct st_ascend_frame){0};
    if (!st_search_frame_number(&line, &frame->prefix, &frame->number)) {
        return false;
    }
    bool has_prefix = st_slice_trim(frame->prefix).length > 0;
    frame->fields = st_slice_trim(line);
    if (has_prefix && !is_in_log) {
        return false;
    }
    if (st_slice_is(is_in_log ? frame->fields : st_last_word(line), "Ignore")) {
        return true;
    }
    if (!st_match(&line, "%x %x %s", &frame->pc, &frame->base, &frame->path) ||
        (has_prefix && !st_slice_starts(frame->fields, "0x"))) {
        return false;
    }

    /* A path may have spaces, so only a remark in parentheses is known to be no part of it. */
    const char *remark = st_slice_ends(frame->path, ")") ? st_find_last(frame->path, " (") : NULL;
    if (remark) {
        frame->remark = st_slice_from(frame->path, remark + strlen(" ("));
        frame->remark.length--;
        frame->path = st_slice_trim(st_slice_before(frame->path, remark));
    }
    return frame->path.length > 0 && (!is_in_log || frame->base <= frame->pc);
}

struct st_raw_frame st_stackcore_raw_frame(struct st_parsed_crash *parsed,
                                           const struct st_ascend_frame *frame)
{
    return (struct st_raw_frame){
        .kind = ST_RAW_FILE,
        .file = st_parsed_crash_file_at(parsed, frame->path),
        .offset = frame->pc - frame->base,
        .is_return = frame->number > 0,
        .is_symbol_loose = true,
    };
}

static bool is_title(struct st_slice line)
{
    return st_slice_ends(line, "[process]") || st_slice_ends(line, "[process info]");
}

static bool is_stack_title(struct st_slice line)
{
    struct st_map_row row;
    return st_slice_ends(line, "[stack]") && !st_parse_map_row(line, &row);
}

static bool begins(struct st_slice line)
{
    struct st_ascend_frame frame;
    return is_title(line) || is_stack_title(line) ||
           (st_parse_stackcore_frame(line, true, &frame) && st_find(line, " 0x") &&
            frame.path.length);
}

static void add_frame(struct st_log_parser *parser, const struct st_ascend_frame *frame)
{
    if (st_parser_starts_new_stack(parser, frame->number)) {
        st_parser_add_thread(parser, 0, (struct st_slice){0}, false);
    }

    struct st_raw_frame raw = {0};
    if (frame->path.length) {
        raw = st_stackcore_raw_frame(&parser->parsed, frame);
        raw.symbol =
            st_slice_is(frame->remark, "deleted") ? NULL : st_parser_text(parser, frame->remark);
    }
    struct st_crash_frame *added =
        st_parser_add_frame(parser, frame->prefix, frame->number, frame->pc, &raw);
    if (!frame->path.length) {
        added->result.reason = SYMTRAIL_NO_SYMBOL;
    }
}

/* "Thread 1 (70, app)", "Thread 1 (70)" or "Thread 1". The crashed one has the number 1. */
static bool read_thread(struct st_log_parser *parser, struct st_slice line)
{
    uint64_t number;
    uint64_t tid = 0;
    struct st_slice name = {0};
    if (!st_search(&line, "Thread %d", &number)) {
        return false;
    }
    if (st_match(&line, " (%d", &tid) && st_slice_ends(line, ")")) {
        line.length--;
        st_match(&line, ",%s", &name);
    } else if (line.length) {
        return false;
    }

    bool crashed = tid && parser->crashed_tid ? tid == parser->crashed_tid : number == 1;
    st_parser_add_thread(parser, tid, name, crashed);
    return true;
}

static bool read_header(struct st_log_parser *parser, struct st_slice line)
{
    struct st_crash *crash = &parser->parsed.crash;
    if (st_search(&line, "crash reason:")) {
        while (line.length && !crash->signal) {
            crash->signal = st_signal_of(st_scan_word(&line));
        }
        return true;
    }
    return st_search(&line, "crash pid:%_%d", &crash->pid) ||
           st_search(&line, "crash tid:%_%d", &parser->crashed_tid);
}

static bool read_line(struct st_log_parser *parser, struct st_slice line)
{
    struct st_ascend_frame frame;
    struct st_map_row row;
    if (parser->stage != IN_MAPS && st_parse_stackcore_frame(line, true, &frame)) {
        parser->stage = IN_STACK;
        parser->ending = parser->has_title ? ST_ENDS_LATER : ST_ENDS_AT_ROOT;
        add_frame(parser, &frame);
        return true;
    }
    if (parser->stage == IN_MAPS && st_parse_map_row(line, &row)) {
        st_parsed_crash_add_mapping(&parser->parsed, &row);
        parser->ending = st_slice_is(row.path, "[stack]") ? ST_ENDS_HERE : parser->ending;
        return true;
    }

    if (is_title(line)) {
        return st_parser_take_title(parser);
    }
    if (parser->stage != IN_MAPS && is_stack_title(line)) {
        parser->stage = IN_STACK;
        return true;
    }
    if (st_slice_ends(line, "[maps]")) {
        parser->stage = IN_MAPS;
        return true;
    }
    return parser->stage == IN_HEADER ? read_header(parser, line)
                                      : parser->stage == IN_STACK && read_thread(parser, line);
}

static const char *const keywords[] = {"[process", "[stack]", " 0x", NULL};

const struct st_log_format st_format_stackcore = {
    .name = "stackcore",
    .keywords = keywords,
    .begins = begins,
    .read = read_line,
};

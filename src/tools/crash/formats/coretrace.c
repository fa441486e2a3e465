/*
 * Ascend's coretrace: a memory map without offsets, then each thread's raw addresses.
 *
 *     Signal 11 pid 70
 *     aaaa00000000-aaaa00002000 /opt/app
 *     PID 70 TGID 70 comm app
 *     #0 0000aaaa00000b54
 */
#include "tools/crash/formats/ascend.h"
#include "tools/crash/signals.h"

#define FULL_ADDRESS 8 /* digits */

static bool parse_title(struct st_slice line, uint64_t *signal, uint64_t *pid)
{
    return st_search(&line, "Signal %d pid %d", signal, pid);
}

bool st_parse_coretrace_thread(struct st_slice line, bool is_in_log, uint64_t *tid, uint64_t *pid,
                               struct st_slice *name)
{
    st_scan_blanks(&line);
    return (is_in_log ? st_search : st_match)(&line, "PID %d TGID %d comm%s", tid, pid, name);
}

/* To asys, any first word that begins with "#" numbers a frame. */
static bool take_label(struct st_slice *line, uint64_t *number)
{
    struct st_slice label = st_scan_word(line);
    st_scan_blanks(line);
    *number = 1;
    bool is_label = st_scan_literal(&label, "#");
    st_scan_decimal(&label, number);
    return is_label;
}

bool st_parse_coretrace_frame(struct st_slice line, bool is_in_log, struct st_ascend_frame *frame)
{
    if (is_in_log ? !st_search_frame_number(&line, &frame->prefix, &frame->number)
                  : !take_label(&line, &frame->number)) {
        return false;
    }
    struct st_slice rest = line;
    if (!st_scan_hex(&rest, &frame->pc) || (rest.length && !st_is_blank(rest.text[0]))) {
        return false;
    }

    /* Prose such as "patch #2 added" has this shape too. */
    return !is_in_log ||
           (rest.length == 0 && (line.length >= FULL_ADDRESS || st_slice_starts(line, "0x") ||
                                 st_slice_trim(frame->prefix).length == 0));
}

static bool begins(struct st_slice line)
{
    struct st_map_row row;
    return parse_title(line, NULL, NULL) ||
           st_parse_coretrace_thread(line, true, NULL, NULL, NULL) ||
           (st_parse_map_row(line, &row) && st_slice_starts(row.path, "/"));
}

static bool read_frame(struct st_log_parser *parser, struct st_slice line)
{
    struct st_ascend_frame frame;
    if (!st_parse_coretrace_frame(line, true, &frame)) {
        return false;
    }

    if (st_parser_starts_new_stack(parser, frame.number)) {
        st_parser_add_thread(parser, 0, (struct st_slice){0}, false);
    }
    struct st_raw_frame raw = st_coretrace_raw_frame(&frame);
    st_parser_add_frame(parser, frame.prefix, frame.number, frame.pc, &raw);
    parser->ending = parser->parsed.vmas.count ? ST_ENDS_AT_ROOT : ST_ENDS_LATER;
    return true;
}

/* The first thread is the one that crashed, unless the title names a later one. */
static void add_thread(struct st_log_parser *parser, uint64_t tid, uint64_t pid,
                       struct st_slice name)
{
    struct st_crash *crash = &parser->parsed.crash;
    bool is_first = crash->threads.count == 0;
    bool is_named = tid == parser->crashed_tid;
    if (is_named && !is_first) {
        crash->threads.items[0].crashed = false;
    }
    crash->pid = pid;
    st_parser_add_thread(parser, tid, name, is_named || (is_first && parser->stage == 0));
    parser->stage = 1;
}

static bool read_line(struct st_log_parser *parser, struct st_slice line)
{
    if (read_frame(parser, line)) {
        return true;
    }

    struct st_crash *crash = &parser->parsed.crash;
    struct st_map_row row;
    struct st_slice name;
    uint64_t number;
    uint64_t pid;
    if (st_parse_map_row(line, &row)) {
        if (!crash->program) {
            crash->program = st_parser_string(parser, row.path);
        }
        st_parsed_crash_add_mapping(&parser->parsed, &row);
        bool is_in_place = parser->has_title && parser->stage == 0;
        parser->use.display = is_in_place ? ST_SHOW_NOTHING : ST_SHOW_TEXT;
        return true;
    }
    if (st_parse_coretrace_thread(line, true, &number, &pid, &name)) {
        add_thread(parser, number, pid, name);
        return true;
    }
    if (parse_title(line, &number, &pid) && st_parser_take_title(parser)) {
        crash->signal = number <= ST_LAST_SIGNAL ? (unsigned)number : 0;
        crash->pid = parser->crashed_tid = pid;
        return true;
    }
    return false;
}

static const char *const keywords[] = {"Signal ", "TGID", "000-", "000 ", NULL};

const struct st_log_format st_format_coretrace = {
    .name = "coretrace",
    .keywords = keywords,
    .begins = begins,
    .read = read_line,
};

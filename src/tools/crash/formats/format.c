#include "tools/crash/formats/format.h"

#include <inttypes.h>

/* The table of formats, in the order in which they are tried. */
#define EACH_FORMAT(ROW)                                                                           \
    ROW(sanitizer)                                                                                 \
    ROW(tombstone)                                                                                 \
    ROW(systemd)                                                                                   \
    ROW(stackcore)                                                                                 \
    ROW(coretrace)                                                                                 \
    ROW(segfault)                                                                                  \
    ROW(oops)                                                                                      \
    ROW(backtrace)                                                                                 \
    ROW(redis)

#define DECLARE(name) extern const struct st_log_format st_format_##name;
#define POINT_AT(name) &st_format_##name,

EACH_FORMAT(DECLARE)
static const struct st_log_format *const formats[] = {EACH_FORMAT(POINT_AT)};

const struct st_log_format *st_format_beginning_with(struct st_slice line)
{
    for (size_t i = 0; i < ST_COUNT(formats); i++) {
        if (formats[i]->begins(line)) {
            return formats[i];
        }
    }
    return NULL;
}

bool st_parser_take_title(struct st_log_parser *parser)
{
    parser->has_title |= parser->lines_taken == 0;
    return parser->lines_taken == 0;
}

void st_parser_add_thread(struct st_log_parser *parser, uint64_t tid, struct st_slice name,
                          bool crashed)
{
    struct st_crash_thread *thread = st_crash_add_thread(&parser->parsed.crash);
    thread->tid = tid;
    thread->has_tid = tid != 0;
    thread->name = st_parser_string(parser, name);
    thread->crashed = crashed;
    thread->role = parser->role;
    parser->role = NULL;
    parser->use.display = ST_SHOW_THREAD;
}

bool st_parser_starts_new_stack(const struct st_log_parser *parser, uint64_t number)
{
    const struct st_crash *crash = &parser->parsed.crash;
    return number == 0 && crash->threads.count > 0 && st_vec_last(&crash->threads)->frame_count > 0;
}

static void check_number(struct st_log_parser *parser, uint64_t number)
{
    struct st_crash *crash = &parser->parsed.crash;
    struct st_crash_thread *thread = st_vec_last(&crash->threads);
    if (thread->frame_count > 1 && !thread->note && number > 0 &&
        number != parser->last_number + 1) {
        thread->note = st_crash_printf(
            crash, "#%" PRIu64 " follows #%" PRIu64 ": lines are lost, or two stacks are mixed",
            number, parser->last_number);
    }
    parser->last_number = number;
}

struct st_crash_frame *st_parser_add_frame(struct st_log_parser *parser, struct st_slice prefix,
                                           uint64_t number, uint64_t address,
                                           const struct st_raw_frame *raw)
{
    struct st_crash_frame *frame = st_parsed_crash_add_frame(&parser->parsed, address, raw);
    check_number(parser, number);
    if (raw->kind == ST_RAW_NONE) {
        frame->result.frame.function = st_text_chars(raw->symbol);
        frame->result.reason = raw->symbol ? SYMTRAIL_NO_LINE : SYMTRAIL_UNMAPPED;
    }
    parser->use = (struct st_line_use){
        .display = raw->kind == ST_RAW_NONE ? ST_SHOW_NAMED_FRAME : ST_SHOW_FRAME,
        .prefix_length = prefix.length,
        .frame = parser->parsed.crash.frames.count - 1,
        .number = number,
    };
    return frame;
}

void st_parser_add_named_frame(struct st_log_parser *parser, uint64_t number, uint64_t address,
                               struct st_slice function)
{
    struct st_raw_frame raw = {.symbol = st_parser_text(parser, function)};
    st_parser_add_frame(parser, (struct st_slice){0}, number, address, &raw);
}

#include "tools/crash/formats/format.h"

#include <inttypes.h>

static const struct st_log_format *const formats[] = {
    &st_format_sanitizer, &st_format_tombstone, &st_format_systemd,
    &st_format_stackcore, &st_format_coretrace, &st_format_segfault,
    &st_format_oops,      &st_format_backtrace, &st_format_redis,
};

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

const char *st_parser_text(struct st_log_parser *parser, struct st_slice string)
{
    return string.length ? st_crash_text(&parser->parsed.crash, string) : NULL;
}

struct st_crash_thread *st_parser_add_thread(struct st_log_parser *parser, uint64_t tid,
                                             struct st_slice name, bool crashed)
{
    struct st_crash_thread *thread = st_crash_add_thread(&parser->parsed.crash);
    if (thread) {
        thread->tid = tid;
        thread->has_tid = tid != 0;
        thread->name = st_parser_text(parser, name);
        thread->crashed = crashed;
        thread->role = parser->role;
        parser->role = NULL;
        parser->use.display = ST_SHOW_THREAD;
    }
    return thread;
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
        thread->note = st_crash_format_text(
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
    if (frame) {
        check_number(parser, number);
        parser->use = (struct st_line_use){
            .display = raw->kind == ST_RAW_NONE ? ST_SHOW_NAMED_FRAME : ST_SHOW_FRAME,
            .prefix_length = prefix.length,
            .frame = parser->parsed.crash.frames.count - 1,
            .number = number,
        };
    }
    return frame;
}

struct st_crash_frame *st_parser_add_named_frame(struct st_log_parser *parser, uint64_t number,
                                                 uint64_t address, struct st_slice function)
{
    struct st_raw_frame raw = {.symbol = st_parser_text(parser, function)};
    struct st_crash_frame *frame =
        st_parser_add_frame(parser, (struct st_slice){0}, number, address, &raw);
    if (frame) {
        frame->result.frame.function = raw.symbol;
        frame->result.reason = raw.symbol ? SYMTRAIL_NO_LINE : SYMTRAIL_UNMAPPED;
    }
    return frame;
}

void st_parser_detach_frame(struct st_log_parser *parser)
{
    struct st_crash *crash = &parser->parsed.crash;
    if (!crash->failed && --st_vec_last(&crash->threads)->frame_count == 0) {
        st_vec_last(&crash->threads)->first_frame = crash->frames.count;
    }
}

#include "tools/crash/formats/format.h"

#include <inttypes.h>

#include "tools/crash/formats/layout.h"
#include "tools/crash/log/template.h"

/* The table of formats, in the order in which they are tried, after the layouts. */
#define EACH_FORMAT(ROW)                                                                           \
    ROW(sanitizer)                                                                                 \
    ROW(tombstone)                                                                                 \
    ROW(systemd)                                                                                   \
    ROW(stackcore)                                                                                 \
    ROW(coretrace)                                                                                 \
    ROW(segfault)                                                                                  \
    ROW(oops)                                                                                      \
    ROW(backtrace)

#define DECLARE(name) extern const struct st_log_format st_format_##name;
#define POINT_AT(name) &st_format_##name,

EACH_FORMAT(DECLARE)
static const struct st_log_format *const coded_formats[] = {EACH_FORMAT(POINT_AT)};

/* Each format has a bit in the masks of the keywords. The last stands for JSON's escapes. */
#define ESCAPE_BIT 63
static const struct st_log_format *formats[ESCAPE_BIT];
static struct st_keywords keywords;

static void prepare(void)
{
    size_t count = 0;
    assert(st_log_layout_count + ST_COUNT(coded_formats) <= ST_COUNT(formats));
    for (; count < st_log_layout_count; count++) {
        formats[count] = st_layout_prepare(&st_log_layouts[count], &keywords, 1ULL << count);
    }
    for (size_t i = 0; i < ST_COUNT(coded_formats); i++, count++) {
        formats[count] = coded_formats[i];
        for (const char *const *word = coded_formats[i]->keywords; *word; word++) {
            st_keywords_add(&keywords, st_slice_of(*word), 1ULL << count);
        }
    }
    st_keywords_add(&keywords, st_slice_of("\\u00"), 1ULL << ESCAPE_BIT);
    st_keywords_add(&keywords, st_slice_of("MESSAGE\":["), 1ULL << ESCAPE_BIT);
}

static uint64_t candidates_for(struct st_slice line)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, prepare);
    return st_keywords_in(&keywords, line);
}

bool st_may_begin_crash(struct st_slice line)
{
    return candidates_for(line) != 0;
}

bool st_format_begins(const struct st_log_format *format, struct st_slice line)
{
    return format->begins ? format->begins(line)
                          : st_layout_begins(format, line, st_marks_in(line));
}

const struct st_log_format *st_format_beginning_with(struct st_slice line)
{
    uint64_t marks = 0;
    for (uint64_t left = candidates_for(line) & ~(1ULL << ESCAPE_BIT); left; left &= left - 1) {
        const struct st_log_format *format = formats[__builtin_ctzll(left)];
        marks = marks || format->begins ? marks : st_marks_in(line);
        if (format->begins ? format->begins(line) : st_layout_begins(format, line, marks)) {
            return format;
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

void st_parser_move_frame_to_top(struct st_log_parser *parser)
{
    struct st_parsed_crash *parsed = &parser->parsed;
    struct st_raw_frame *raw_frames = parsed->raw_frames.items;
    struct st_crash_frame *frames = parsed->crash.frames.items;
    size_t last = parsed->raw_frames.count - 1;
    struct st_raw_frame raw = raw_frames[last];
    struct st_crash_frame frame = frames[last];
    memmove(raw_frames + 1, raw_frames, last * sizeof raw);
    memmove(frames + 1, frames, last * sizeof frame);
    raw_frames[0] = raw;
    frames[0] = frame;

    parsed->top_count++;
    parser->use.frame = 0;
    st_parsed_crash_forget_results(parsed);
}

void st_parser_add_named_frame(struct st_log_parser *parser, uint64_t number, uint64_t address,
                               struct st_slice function)
{
    struct st_raw_frame raw = {.symbol = st_parser_text(parser, function)};
    st_parser_add_frame(parser, (struct st_slice){0}, number, address, &raw);
}

/*
 * The bug report of Redis and Valkey, which has glibc's backtrace lines under headings.
 *
 *     70:M 02 Jan 2027 06:00:01.123 # Redis 7.0.15 crashed by signal: 11, si_code: 1
 *     ------ STACK TRACE ------
 *     EIP:
 *     redis-server *:6379(debugCommand+0x26d)[0x55ed52f8228f]
 *     Backtrace:
 *
 * In place of the last, newer versions have "TID NAME" for each thread, and mark theirs with " *".
 */
#include "tools/crash/formats/backtrace.h"
#include "tools/crash/signals.h"

enum redis_stage {
    BEFORE_STACKS,
    AT_STACKS,
    AT_EIP,
    IN_BACKTRACE,
    IN_THREADS,
};

struct redis_state {
    uint64_t fault_pc; /* or 0 */
};

static bool parse_title(struct st_slice line, struct st_slice *signal)
{
    return st_search(&line, "crashed by signal: %w", signal);
}

static bool is_section(struct st_slice line)
{
    return st_slice_ends(line, "------ STACK TRACE ------");
}

static bool is_eip(struct st_slice line)
{
    return st_slice_ends(line, "EIP:") && st_slice_is(st_last_word(line), "EIP:");
}

static bool begins(struct st_slice line)
{
    return is_section(line) || is_eip(line) || parse_title(line, NULL);
}

/* The fault is in the stack as well, so its own line is a frame only as long as no stack follows.
 */
static void begin_stack(struct st_log_parser *parser, uint64_t tid, struct st_slice name,
                        bool crashed)
{
    struct st_crash *crash = &parser->parsed.crash;
    if (parser->stage == AT_EIP && crash->frames.count > 0) {
        crash->threads.count = 0;
    }
    st_parser_add_thread(parser, tid, name, crashed);
}

static bool read_thread(struct st_log_parser *parser, struct st_slice line)
{
    bool crashed = st_match_last(&line, " *", "");
    struct st_slice name = st_last_word(line);
    struct st_slice number = st_last_word(st_slice_before(line, name.text));
    uint64_t tid;
    struct st_slice prefix = st_last_word(st_slice_before(line, number.text));
    if (!st_match(&number, "%d%$", &tid) ||
        (prefix.length && !strchr(":]|", prefix.text[prefix.length - 1]))) {
        return false;
    }
    begin_stack(parser, tid, name, crashed);
    parser->stage = IN_THREADS;
    return true;
}

static void read_frame(struct st_log_parser *parser, const struct st_backtrace_line *frame)
{
    const struct st_crash *crash = &parser->parsed.crash;
    struct redis_state *state = parser->state;
    if (parser->stage == AT_EIP && crash->frames.count == 0) {
        state->fault_pc = frame->pc;
    }

    /* A signal has stopped each other thread, and the frames of its handler are left out. */
    const struct st_crash_thread *thread =
        crash->threads.count ? st_vec_last(&crash->threads) : NULL;
    bool is_stopped = thread && !thread->crashed && thread->frame_count == 0;
    st_add_backtrace_frame(parser, frame, frame->pc != state->fault_pc && !is_stopped);
    parser->is_over = parser->stage == IN_BACKTRACE && st_reaches_thread_root(&parser->parsed);
}

static bool read_line(struct st_log_parser *parser, struct st_slice line)
{
    struct st_backtrace_line frame;
    struct st_slice signal;
    parser->parsed.crash.is_printed_by_program = true;
    parser->ending = ST_ENDS_LATER;
    if (parse_title(line, &signal)) {
        if (st_parser_take_title(parser)) {
            parser->parsed.crash.signal = st_signal_of(signal);
        }
        return parser->lines_taken == 0;
    }
    if (is_section(line) || is_eip(line)) {
        enum redis_stage next = is_eip(line) ? AT_EIP : AT_STACKS;
        bool is_next = parser->stage < next;
        parser->stage = is_next ? next : parser->stage;
        return is_next;
    }
    if (parser->stage == BEFORE_STACKS) {
        return false;
    }

    if (st_parse_backtrace_line(line, &frame)) {
        read_frame(parser, &frame);
        return true;
    }
    if (parser->stage < IN_BACKTRACE && st_slice_ends(line, "Backtrace:")) {
        begin_stack(parser, 0, (struct st_slice){0}, true);
        parser->stage = IN_BACKTRACE;
        return true;
    }
    parser->is_over = st_slice_ends(line, " ------") || st_find(line, " expected stacktraces");
    return !parser->is_over && parser->stage != IN_BACKTRACE && read_thread(parser, line);
}

const struct st_log_format st_format_redis = {.name = "glibc-backtrace",
                                              .begins = begins,
                                              .read = read_line,
                                              .state_size = sizeof(struct redis_state)};

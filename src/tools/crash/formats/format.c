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

bool st_reading_take_title(struct st_reading *reading)
{
    reading->has_title |= reading->lines_taken == 0;
    return reading->lines_taken == 0;
}

const char *st_reading_text(struct st_reading *reading, struct st_slice string)
{
    return string.length ? st_crash_text(&reading->evidence.crash, string) : NULL;
}

struct st_crash_thread *st_reading_add_thread(struct st_reading *reading, uint64_t tid,
                                              struct st_slice name, bool crashed)
{
    struct st_crash_thread *thread = st_crash_add_thread(&reading->evidence.crash);
    if (thread) {
        thread->tid = tid;
        thread->has_tid = tid != 0;
        thread->name = st_reading_text(reading, name);
        thread->crashed = crashed;
        thread->role = reading->role;
        reading->role = NULL;
        reading->use.look = ST_LOOK_THREAD;
    }
    return thread;
}

bool st_reading_restarts(const struct st_reading *reading, uint64_t number)
{
    const struct st_crash *crash = &reading->evidence.crash;
    return number == 0 && crash->threads.count > 0 && st_vec_last(&crash->threads)->frame_count > 0;
}

static void check_number(struct st_reading *reading, uint64_t number)
{
    struct st_crash *crash = &reading->evidence.crash;
    struct st_crash_thread *thread = st_vec_last(&crash->threads);
    if (thread->frame_count > 1 && !thread->note && number > 0 &&
        number != reading->last_number + 1) {
        thread->note = st_crash_format_text(
            crash, "#%" PRIu64 " follows #%" PRIu64 ": lines are lost, or two stacks are mixed",
            number, reading->last_number);
    }
    reading->last_number = number;
}

struct st_crash_frame *st_reading_add_frame(struct st_reading *reading, struct st_slice prefix,
                                            uint64_t number, uint64_t address,
                                            const struct st_raw_frame *clue)
{
    struct st_crash_frame *frame = st_parsed_crash_add_frame(&reading->evidence, address, clue);
    if (frame) {
        check_number(reading, number);
        reading->use = (struct st_line_use){
            .look = clue->kind == ST_RAW_NONE ? ST_LOOK_NAMED : ST_LOOK_FRAME,
            .prefix_length = prefix.length,
            .frame = reading->evidence.crash.frames.count - 1,
            .number = number,
        };
    }
    return frame;
}

struct st_crash_frame *st_reading_add_named_frame(struct st_reading *reading, uint64_t number,
                                                  uint64_t address, struct st_slice function)
{
    struct st_raw_frame clue = {.symbol = st_reading_text(reading, function)};
    struct st_crash_frame *frame =
        st_reading_add_frame(reading, (struct st_slice){0}, number, address, &clue);
    if (frame) {
        frame->result.frame.function = clue.symbol;
        frame->result.reason = clue.symbol ? SYMTRAIL_NO_LINE : SYMTRAIL_UNMAPPED;
    }
    return frame;
}

void st_reading_disown_frame(struct st_reading *reading)
{
    struct st_crash *crash = &reading->evidence.crash;
    if (!crash->failed && --st_vec_last(&crash->threads)->frame_count == 0) {
        st_vec_last(&crash->threads)->first_frame = crash->frames.count;
    }
}

/*
 * The text formats of crashes. Each is a file format_NAME.c and a row of the table in format.c.
 *
 * A line goes to the format of the crash that its writer has open. If that does not want it, the
 * first format that `begins` with it opens the next crash; and if none does, it is just text. So a
 * format ends a crash at a second title by not wanting it.
 */
#pragma once

#include "tools/crash/log/parsed_crash.h"
#include "tools/crash/log/pattern.h"

/* How a line shows in the text report. */
enum st_line_display {
    ST_SHOW_TEXT,        /* as it is */
    ST_SHOW_NOTHING,     /* not at all: the frames say what it says */
    ST_SHOW_THREAD,      /* as it is, and it moves with the thread that it begins */
    ST_SHOW_FRAME,       /* its prefix, then the frame */
    ST_SHOW_NAMED_FRAME, /* as it is, being a frame that needs no lookup */
    ST_SHOW_ANNOTATED,   /* as it is, then what was found for the frame */
};

struct st_line_use {
    enum st_line_display display;
    size_t prefix_length;
    size_t frame;    /* its index in the crash */
    uint64_t number; /* as the text numbers it */
};

/* Few formats mark their end. This is whether a crash is whole if no more of it comes for now. */
enum st_ending {
    ST_ENDS_HERE,
    ST_ENDS_AT_ROOT,     /* if its last stack has reached the start of its thread */
    ST_ENDS_BEFORE_TEXT, /* if any other line has followed it */
    ST_ENDS_LATER,
};

/* One crash while it is being read. */
struct st_log_parser {
    struct st_parsed_crash parsed;
    size_t lines_taken;
    size_t lines_skipped;   /* of its writer since the last one taken, not counting blank ones */
    struct st_line_use use; /* of the line being read; text unless a function here changes it */
    uint64_t last_number;   /* of the last frame */

    /* While the first line is read: the crash of this format that did not want it, or NULL. */
    const struct st_crash *previous;

    /* A format sets these. */
    bool is_over;     /* on the crash's last line */
    bool is_doubtful; /* while its frames could as well be prose; it is then not reported */
    enum st_ending ending;

    /* For the format. */
    bool has_title;
    unsigned stage;
    uint64_t crashed_tid;
    const char *role; /* of the stack that comes next */
    union {
        uint64_t exact_pc;   /* Redis: that of the fault, or 0 */
        uint64_t oops_count; /* the kernel: 2 after "[#2]" */
        bool is_numbered;    /* Android: the last frame's number was not 0 */
    };
};

struct st_log_format {
    const char *name;
    bool (*begins)(struct st_slice line);
    bool (*read)(struct st_log_parser *parser, struct st_slice line); /* false: not wanted */
};

/* The format of a crash that can begin with this line, or NULL. */
const struct st_log_format *st_format_beginning_with(struct st_slice line);

/* Whether this title line is the crash's own, and not that of the next one. */
bool st_parser_take_title(struct st_log_parser *parser);

/* Begins a thread at this line. `tid` is 0 and `name` empty if unknown. NULL when memory is out. */
struct st_crash_thread *st_parser_add_thread(struct st_log_parser *parser, uint64_t tid,
                                             struct st_slice name, bool crashed);

/* Whether a frame with this number is the top of another stack than the last thread's. */
bool st_parser_starts_new_stack(const struct st_log_parser *parser, uint64_t number);

/* Makes this line a frame, which replaces all of it but `prefix`. NULL when memory is out. */
struct st_crash_frame *st_parser_add_frame(struct st_log_parser *parser, struct st_slice prefix,
                                           uint64_t number, uint64_t address,
                                           const struct st_raw_frame *raw);

/* Likewise for a frame of which the text gives no place that could be looked up. */
struct st_crash_frame *st_parser_add_named_frame(struct st_log_parser *parser, uint64_t number,
                                                 uint64_t address, struct st_slice function);

/* Takes the last frame out of its thread. Its line is still resolved. */
void st_parser_detach_frame(struct st_log_parser *parser);

/* A copy in the crash, or NULL if the string is empty. */
const char *st_parser_text(struct st_log_parser *parser, struct st_slice string);

extern const struct st_log_format st_format_coretrace, st_format_stackcore, st_format_sanitizer,
    st_format_backtrace, st_format_redis, st_format_tombstone, st_format_oops, st_format_segfault,
    st_format_systemd;

#define ST_BACKTRACE_FORMAT "glibc-backtrace"
#define ST_OOPS_FORMAT "kernel-oops"

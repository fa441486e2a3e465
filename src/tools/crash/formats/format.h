/*
 * The text formats of crashes. Most are a few rows in layouts.c. One that takes code is a file
 * NAME.c here that defines st_format_NAME, with a row in format.c; coretrace.c is a short example.
 *
 * A line goes to the format of the crash that its origin has open. If that does not want it, the
 * first format that `begins` with it opens the next crash; and if none does, it is just text. So a
 * format ends a crash at a second title by not wanting it.
 */
#pragma once

#include "tools/crash/formats/markup.h"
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
    ST_SHOW_LIST,        /* as it is, then each of its frames on a line */
};

struct st_line_use {
    enum st_line_display display;
    size_t prefix_length;
    size_t frame;       /* its index in the crash */
    size_t frame_count; /* of a list */
    uint64_t number;    /* as the text numbers it */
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
    const struct st_log_format *format;
    struct st_line_origin origin;
    struct st_markup_contexts *markup; /* of the whole log */
    struct st_parsed_crash parsed;
    size_t lines_taken;
    size_t lines_skipped;   /* of its origin since the last one taken, not counting blank ones */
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
    void *state;      /* `state_size` bytes of its own, zeroed at first */
};

struct st_log_format {
    const char *name;
    const char *const *keywords; /* each line that it begins with has one; NULL ends them */
    bool (*begins)(struct st_slice line);                             /* NULL for a layout */
    bool (*read)(struct st_log_parser *parser, struct st_slice line); /* false: not wanted */
    void (*finish)(struct st_log_parser *parser); /* once the crash is over; may be NULL */
    size_t state_size;
    bool interleaves; /* its lines may come amid another report, which then goes on */
};

/* A quick test. If it is false, no crash begins in this line, even if that is a wrapped one. */
bool st_may_begin_crash(struct st_slice line);

bool st_format_begins(const struct st_log_format *format, struct st_slice line);

/* The format of a crash that can begin with this line, or NULL. */
const struct st_log_format *st_format_beginning_with(struct st_slice line);

/* Whether this title line is the crash's own, and not that of the next one. */
bool st_parser_take_title(struct st_log_parser *parser);

/* Begins a thread at this line. `tid` is 0 and `name` empty if unknown. */
void st_parser_add_thread(struct st_log_parser *parser, uint64_t tid, struct st_slice name,
                          bool crashed);

/* Whether a frame with this number is the top of another stack than the last thread's. */
bool st_parser_starts_new_stack(const struct st_log_parser *parser, uint64_t number);

/*
 * Makes this line a frame, which replaces all of it but `prefix`. With ST_RAW_NONE, the result has
 * the logged name, and the format may add to it.
 */
struct st_crash_frame *st_parser_add_frame(struct st_log_parser *parser, struct st_slice prefix,
                                           uint64_t number, uint64_t address,
                                           const struct st_raw_frame *raw);

/* Makes the frame that was just added the innermost, in a crash of one thread. */
void st_parser_move_frame_to_top(struct st_log_parser *parser);

/* Adds a frame of which the text gives no address that could be looked up. */
void st_parser_add_named_frame(struct st_log_parser *parser, uint64_t number, uint64_t address,
                               struct st_slice function);

/* These two make a copy in the crash, or return NULL if the slice is empty. */

ST_INLINE const char *st_parser_string(struct st_log_parser *parser, struct st_slice content)
{
    return content.length ? st_crash_string(&parser->parsed.crash, content) : NULL;
}

ST_INLINE const struct st_text *st_parser_text(struct st_log_parser *parser,
                                               struct st_slice content)
{
    return content.length ? st_parsed_crash_text(&parser->parsed, content) : NULL;
}

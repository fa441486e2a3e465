/*
 * Lines from a descriptor, as people really save them: with LF, CRLF or CR, a byte order mark,
 * in UTF-8 or UTF-16, the last one with or without its end.
 *
 * The reader never waits unless asked to, so a caller can answer all the lines that are ready as
 * one batch, and still answer at once a client that sends one line and waits.
 */
#pragma once

#include "base/buffer.h"
#include "io/byte_source.h"

#define ST_MAX_LINE (16 * ST_MIB)
#define ST_MAX_SKIPPED_LINE (128 * ST_MIB) /* reading fails there: such input may never end */

enum st_line_status {
    ST_LINE,
    ST_LINE_TOO_LONG, /* the error says so, but not where; it is skipped, and reading may go on */
    ST_LINE_NOT_READY,
    ST_LINE_END,
    ST_LINE_FAILED,
};

enum st_lines_encoding {
    ST_LINES_UNSEEN,
    ST_LINES_UTF8,
    ST_LINES_UTF16LE,
    ST_LINES_UTF16BE
};

struct st_lines {
    uint64_t number; /* of the line returned last, from 1 */
    bool lacks_end;  /* that line stops at the end of the input */

    /* The rest is private. */
    int fd;
    struct st_byte_source source; /* in place of fd, if it is set */
    struct st_slice ahead;        /* what the caller has already read from fd */
    st_bytes text;
    size_t at;       /* where the next line starts */
    size_t searched; /* no line ends between `at` and here */
    size_t skipped;  /* bytes so far of a line that is too long, or 0 */
    st_bytes raw;    /* bytes that are not yet UTF-8 */
    struct st_buffer plain;
    size_t surely_plain; /* the text up to here needs no cleaning */
    bool has_escapes;    /* some text has needed cleaning, so each line is checked */
    enum st_lines_encoding encoding;
    bool after_cr;
    bool ended;
};

void st_lines_init(struct st_lines *lines, int fd);
void st_lines_init_after(struct st_lines *lines, int fd, struct st_slice head); /* read from it */
void st_lines_init_from(struct st_lines *lines, struct st_byte_source source); /* it always waits */
void st_lines_init_text(struct st_lines *lines, struct st_slice *text); /* it uses `text` up */
void st_lines_free(struct st_lines *lines);

/* Sets *line to the next line, without its end. It lasts until the next call; slack follows it. */
enum st_line_status st_lines_next(struct st_lines *lines, bool wait, struct st_slice *line,
                                  struct st_error *err);

/* Likewise, but it always waits, and the line is as st_plain_text leaves it. */
enum st_line_status st_lines_next_plain(struct st_lines *lines, struct st_slice *line,
                                        struct st_error *err);

/* For a reader that splits lines itself: the text that has come, from the next line's start. */
struct st_slice st_lines_peek(struct st_lines *lines);

/* Moves past the first `size` bytes of that, which are `count` whole lines that end in LF. */
void st_lines_skip(struct st_lines *lines, size_t size, uint64_t count);

/*
 * Stacks in a layout that nobody has taught us. Lines in a row that have addresses are kept until
 * one comes that has none. They are a stack only if the code of a file proves it.
 */
#pragma once

#include "tools/crash/log/parsed_crash.h"
#include "tools/crash/resolve/libraries.h"

#define ST_LONGEST_RUN 4096 /* lines */

struct st_run_line {
    size_t start; /* in the run's text */
    size_t length;
    uint64_t number; /* in the log */

    /* Once the run is read: its addresses that are frames, and whether they begin a stack. */
    size_t first_frame;
    size_t frame_count;
    bool is_top;

    /* The rest is private. */
    size_t first_address;
    size_t address_count;
};

struct st_run_address {
    uint64_t value;
    uint64_t shape;    /* a hash of the first word before it, and of their number */
    size_t path_start; /* of "PATH+0xVALUE", in the run's text */
    size_t path_length;
};

/* It begins as zeros. */
struct st_address_run {
    struct st_buffer text;
    ST_VEC(struct st_run_line) lines;
    ST_VEC(struct st_run_address) addresses;
    uint64_t unproven_line; /* the first line of a run that looked like a stack, or 0 */
};

/* Whether the line has a number that could be an address of code. */
bool st_has_address(struct st_slice line);

/* Whether it has just one, and that is no offset in a file or a function. */
bool st_has_lone_address(struct st_slice line);

/*
 * Keeps a line as it is `shown`, with the addresses of its `plain` form. Amid others, a blank one
 * or a source line is kept too. False, and nothing is kept, if it has none.
 */
bool st_address_run_add(struct st_address_run *run, struct st_slice shown, struct st_slice plain,
                        uint64_t number);

/* Marks the lines that are frames. */
void st_address_run_read(struct st_address_run *run, struct st_libraries *libraries);

void st_address_run_add_frames(const struct st_address_run *run, const struct st_run_line *line,
                               struct st_parsed_crash *parsed);

void st_address_run_clear(struct st_address_run *run);
void st_address_run_free(struct st_address_run *run);

/*
 * The crashes of a log that are not reported yet. Several processes may be writing theirs at once,
 * so each line goes to the crash of its origin. Text comes out in the log's order, and crashes in
 * the order in which they began.
 */
#pragma once

#include "tools/crash/formats/markup.h"
#include "tools/crash/log/address_run.h"
#include "tools/crash/log/cut_line.h"
#include "tools/crash/output/report.h"
#include "tools/crash/resolve/libraries.h"

struct st_log_line {
    struct st_slice text;    /* as it is shown */
    struct st_slice inner;   /* of a wrapped line: as it is shown if it is part of a crash */
    struct st_slice plain;   /* as it is parsed; empty if there is nothing to parse */
    struct st_slice message; /* if the line is one of several under one prefix: all of them */
    struct st_slice writer;  /* as its wrapper names it, in place of any prefix; or empty */
    uint64_t number;
};

struct st_open_crashes {
    struct st_libraries *libraries;
    struct st_report_part *part;
    int fd; /* of the log */

    /* The rest is private, and begins as zeros. */
    ST_VEC(struct st_open_crash *) list;
    size_t known_origins; /* of those; without any, a line's prefix need not be read */
    bool has_displaced;   /* if it is false, none of those is */
    ST_VEC(struct st_pending_block) blocks;
    size_t held_size;
    uint64_t held_since; /* in ms; 0 if the clock has not been read since it was reset */
    uint64_t line_count; /* not counting blank ones */
    struct st_markup_contexts markup;
    struct st_cut_line cut;
    struct st_address_run run;
    uint64_t run_since; /* as held_since */
};

/* A quick test of a line, wrapped or not. If it is false, st_open_crashes_pass will do for it. */
bool st_open_crashes_may_want(const struct st_open_crashes *open, struct st_slice line);

/* Whether nothing but its one address matters, so that a wrapped line can be taken as it is. */
bool st_open_crashes_want_only_address(const struct st_open_crashes *open, struct st_slice line);

void st_open_crashes_pass(struct st_open_crashes *open, struct st_slice text);

void st_open_crashes_take(struct st_open_crashes *open, const struct st_log_line *line);

/* No line is ready: reports what is due. Returns the milliseconds until more is, or -1. */
int st_open_crashes_pause(struct st_open_crashes *open);

/* Reports and frees all. */
void st_open_crashes_finish(struct st_open_crashes *open);

/* What the commands `trace cache`, `trace branch` and `trace mem` share. */
#pragma once

#include "cli/trace_input.h"
#include "tools/trace/models/analysis.h"

enum {
    ST_FLAG_TABLE = ST_FLAG_FIRST_TRACE_FREE,
    ST_FLAG_TOP,
    ST_FLAG_FIRST_STUDY_FREE,
};

#define ST_STUDY_LONG_FLAGS                                                                        \
    {"table", required_argument, NULL, ST_FLAG_TABLE},                                             \
        {"top", required_argument, NULL, ST_FLAG_TOP}, ST_TRACE_LONG_FLAGS
#define ST_STUDY_HELP                                                                              \
    "      --top N         rank at most N rows (default: 10; 0 for all)\n"                         \
    "      --format NAME   text (default), json, csv, or svg for a plot\n" ST_TRACE_HELP           \
        ST_COMMON_HELP

/* Set `line` and `tables`, and zero the rest. */
struct st_study_command {
    struct st_command_line line;
    const char *const *tables; /* the values of --table, then NULL */
    struct st_trace_input input;
    struct st_study study;
};

/* st_cli_next_flag, but it handles the flags above too. */
int st_study_next_flag(struct st_study_command *command);

/* It writes to `out`, or itself to `fd`. */
typedef bool st_study_runner(void *context, struct st_study *study, int fd, struct st_buffer *out,
                             struct st_error *err);

/* Opens the log and the output, and runs the study. Returns the exit code. */
int st_study_serve(struct st_study_command *command, st_study_runner *run, void *context);

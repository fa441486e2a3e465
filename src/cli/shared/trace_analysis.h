/* What the commands `trace cache`, `trace branch` and `trace mem` share. */
#pragma once

#include "cli/shared/trace_input.h"
#include "tools/trace/models/analysis.h"

enum {
    ST_FLAG_TABLE = ST_FLAG_FIRST_TRACE_FREE,
    ST_FLAG_TOP,
    ST_FLAG_FIRST_ANALYSIS_FREE,
};

#define ST_ANALYSIS_LONG_FLAGS                                                                     \
    {"table", required_argument, NULL, ST_FLAG_TABLE},                                             \
        {"top", required_argument, NULL, ST_FLAG_TOP}, ST_TRACE_LONG_FLAGS
#define ST_ANALYSIS_HELP                                                                           \
    "      --top N         rank at most N rows (default: 10; 0 for all)\n"                         \
    "      --format NAME   text (default), json, csv, or svg for a plot\n" ST_TRACE_HELP           \
        ST_COMMON_HELP

/* Set `line` and `tables`, and zero the rest. */
struct st_analysis_command {
    struct st_command_line line;
    const char *const *tables; /* the values of --table, then NULL */
    struct st_trace_input input;
    struct st_analysis study;
};

/* st_cli_next_flag, but it handles the flags above too. */
int st_analysis_next_flag(struct st_analysis_command *command);

/* It writes to `out`, or itself to `fd`. */
typedef bool st_analysis_runner(void *context, struct st_analysis *study, int fd,
                                struct st_buffer *out, struct st_error *err);

/* Opens the log and the output, and runs the study. Returns the exit code. */
int st_analysis_serve(struct st_analysis_command *command, st_analysis_runner *run, void *context);

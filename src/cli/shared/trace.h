/* The flags of every `trace` command that reads a log, and opening what they name. */
#pragma once

#include "cli/shared/common.h"
#include "tools/trace/calls/walk.h"
#include "tools/trace/models/analysis.h"

/* Zero it first. */
struct st_trace_input {
    /* The flags fill these. Set wants_accesses and wants_writes before opening a log. */
    struct st_trace_options options;
    struct st_option_list elves;
    struct st_option_list symbol_lists;
    const char *xlen;

    /* Set by the functions below; the st_cli owns what it points to. There is always a program. */
    struct st_call_walk walk;
};

/* For a command that compares logs, and so takes them whole. */
extern const struct st_option st_trace_program_options[];

/* For all others. These include the common flags. */
extern const struct st_option st_trace_input_options[];

/* Whether there is one log, which -o spares, and the range is in order. If not, it is a usage
 * error. */
bool st_trace_input_check(struct st_cli *cli, const struct st_trace_input *input);

/* Opens the program, the log that is the only operand, and the output. */
bool st_trace_input_open(struct st_cli *cli, struct st_trace_input *input);

/* Opens the program alone and completes `options`, for a command that calls st_cli_open_log. */
bool st_trace_input_open_program(struct st_cli *cli, struct st_trace_input *input);

/* NULL on failure. The st_cli owns the reader. */
struct st_trace_reader *st_cli_open_log(struct st_cli *cli, const char *path,
                                        const struct st_trace_options *options);

/* For a binary format: it is a usage error if the output is a terminal. */
bool st_cli_refuse_terminal(struct st_cli *cli);

/* For `cache`, `branch` and `mem`. Zero it first. Their own --table fills `pass.table`. */
struct st_analysis_args {
    struct st_trace_input input;
    struct st_analysis pass;
};

/* These include st_trace_input_options. */
extern const struct st_option st_analysis_options[];

/* st_trace_input_open, and it completes `pass`. */
bool st_analysis_open(struct st_cli *cli, struct st_analysis_args *args);

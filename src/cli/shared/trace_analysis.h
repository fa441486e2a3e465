/* What the commands `trace cache`, `trace branch` and `trace mem` share. */
#pragma once

#include "cli/shared/trace_input.h"
#include "tools/trace/models/analysis.h"

/* Zero it first, and close `input` at the end. The command's own row for --table fills `pass`. */
struct st_analysis_args {
    struct st_trace_input input;
    struct st_analysis pass;
};

/* These include st_trace_input_options. */
extern const struct st_option st_analysis_options[];

/* st_trace_input_open, and it completes `pass`. */
bool st_analysis_open(struct st_cli *cli, struct st_analysis_args *args);

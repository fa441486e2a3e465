/* What the `trace` commands that follow calls share: one log in, one output out. */
#pragma once

#include "cli/shared/trace_input.h"
#include "tools/trace/calls/walk.h"

typedef bool st_walk_writer(const struct st_call_walk *walk, const void *options,
                            const struct st_output *output, struct st_error *err);

/* Opens the log and the output, and runs the writer. Returns an exit code. */
int st_cli_run_walk(struct st_trace_input *input, const struct st_command_line *line,
                    bool is_binary, st_walk_writer *write, const void *options);

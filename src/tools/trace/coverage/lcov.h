/* Counts of instructions as those of lines, functions and branches, in lcov's tracefile format. */
#pragma once

#include "base/buffer.h"
#include "tools/trace/coverage/counts.h"

/* It covers all code with lines in the program's ELF files. False if there is none. */
bool st_put_lcov(struct st_buffer *out, const struct st_coverage_counts *counts,
                 const struct st_trace_program *program, struct st_error *err);

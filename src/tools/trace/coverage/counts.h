/* How often each instruction of a program's files ran, and which way each branch went. */
#pragma once

#include "tools/trace/lib/program/program.h"
#include "tools/trace/reader.h"

struct st_instruction_counts {
    uint64_t runs;
    uint64_t taken; /* of a branch; each counts only if the trace shows where it went */
    uint64_t not_taken;
};

struct st_file_counts {
    const struct st_trace_file *file;
    struct st_map places; /* by pc: the place in `all`, from 1 */
};

/* A zeroed one is empty. */
struct st_coverage_counts {
    ST_VEC(struct st_file_counts) files;
    ST_VEC(struct st_instruction_counts) all;
    uint64_t unsure; /* instructions that ran, and that several files have */
};

/* Reads to the end. */
bool st_count_instructions(struct st_coverage_counts *counts, struct st_trace_reader *reader,
                           const struct st_trace_program *program, struct st_error *err);
void st_coverage_counts_free(struct st_coverage_counts *counts);

/* All zeros for one that never ran. */
struct st_instruction_counts st_counts_at(const struct st_coverage_counts *counts,
                                          const struct st_trace_file *file, uint64_t pc);

/*
 * Checking a program's files against the code that ran.
 *
 * Code that differs from a file's shows another build, unless it may have changed as the program
 * ran. That is so if one address has held two instructions, if another file has the code, or once
 * fence.i or a write of satp has run. Then the file loses only the functions that are not its own,
 * and keeps those with a few patched instructions.
 */
#pragma once

#include "tools/trace/lib/program/program.h"

/* Tells of an instruction, in the order in which they first ran. `may_misfetch` is for a core under
 * test, where only many wrong bits show another build. False when memory is out. */
bool st_validate_instruction(struct st_trace_program *program, uint64_t pc, uint32_t bits,
                             bool may_misfetch);

/* For a log without bits, which has shown for a `reason` that the file's code at `pc` is wrong. */
void st_validate_impossible_step(struct st_trace_program *program, uint64_t pc, const char *reason);

/*
 * Validates the files by all that was told, before names are asked for. It warns once of each that
 * loses names, after the trace's `name`.
 */
void st_validate_files(struct st_trace_program *program, const char *name,
                       const struct st_warner *warner);

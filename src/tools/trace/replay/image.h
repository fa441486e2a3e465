/* Private to trace/replay: what the ELF files say of memory. */
#pragma once

#include "tools/trace/lib/iss/iss.h"
#include "tools/trace/lib/program/program.h"

/* Writes what a loader does for the program that starts at `entry`, zeros included. */
void st_image_load(const struct st_trace_program *program, uint64_t entry, struct st_ram *ram);

/*
 * Reads code or constants, for a hart in this state. False if no read-only section has them all, or
 * if another program may be in that place.
 */
bool st_image_read_constant(const struct st_trace_program *program, const struct st_iss *iss,
                            uint64_t address, void *bytes, size_t size);

/* Whether a file's segments reach into the page at this address. */
bool st_image_has_page(const struct st_trace_program *program, uint64_t address);

/* The program itself, as against its interpreter and its libraries; or NULL. */
const struct st_trace_file *st_image_executable(const struct st_trace_program *program);

/* The programs that the user has named: opening them, and saying what is wrong with them. */
#pragma once

#include "tools/async/guest/spaces.h"

#define ST_EACH_GUEST_ELF(program, guest)                                                          \
    for (struct st_guest_elf *program = (guest)->programs;                                         \
         (program) < (guest)->programs + (guest)->program_count; (program)++)

/* Takes "PATH[,bias=HEX][,satp=HEX]" apart in place. A file of that whole name has no settings. */
bool st_session_parse_program(char *text, struct st_session_program *program, struct st_error *err);

/* Gives the tracer those that it lacks, and sets the memory's `arch` and `system`. */
bool st_guest_open_programs(struct st_guest *guest, const struct st_session_program *given,
                            size_t count, struct st_error *err);

/* See st_session_check_programs. */
bool st_guest_check_programs(struct st_guest *guest, bool is_final, struct st_error *err);

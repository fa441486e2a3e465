/* Running a RISC-V program under QEMU with our plugin, and writing its trace file. */
#pragma once

#include "base/error.h"

enum st_record_mode {
    ST_RECORD_AUTO,
    ST_RECORD_USER,
    ST_RECORD_BARE,
};

struct st_record_options {
    const char *output_path;
    const char *const *command; /* the ELF file and its arguments, then NULL */
    enum st_record_mode mode;
    const char *qemu;                  /* NULL for the one on PATH that suits the program */
    const char *const *qemu_arguments; /* they end with NULL, and override ours */
    unsigned harts;                    /* 0 for one; only a bare machine has them */
    uint64_t limit;                    /* instructions; 0 for no limit */
    const struct st_warner *warner;
};

struct st_recording {
    uint64_t count;
    char verdict[128]; /* how the run ended, as the file has it too */
};

/*
 * It handles signals while it runs, so one may run at a time. An ending signal (target/signals.h)
 * ends the run early, which is no failure; nor is a failure of the program.
 */
bool st_record(const struct st_record_options *options, struct st_recording *recording,
               struct st_error *err);

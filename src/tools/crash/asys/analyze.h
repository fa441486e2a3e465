/* `asys analyze`, as the scripts that call it expect it: its folder, its names and its layouts. */
#pragma once

#include "base/path.h"
#include "symbolize/symbolizer.h"

enum st_analyze_mode {
    ST_ANALYZE_CORETRACE,
    ST_ANALYZE_STACKCORE,
    ST_ANALYZE_COREDUMP,
    ST_ANALYZE_MODES,
};

/* Each is also what the names of its input files begin with. */
extern const char *const st_analyze_mode_names[ST_ANALYZE_MODES];

enum st_analyze_registers {
    ST_REGISTERS_NOWHERE,
    ST_REGISTERS_PER_THREAD,
    ST_REGISTERS_PER_FRAME,
};

struct st_analyze_request {
    enum st_analyze_mode mode;
    const char *output; /* the folder in which the results get a folder of their own */
    bool base_names;    /* of source files */

    /* For coretrace and stackcore, one of these. */
    const char *file;
    const char *folder;

    /* For coredump. */
    const char *exe;
    const char *core;
    bool symbolizes;
    enum st_analyze_registers registers;

    /* Hears of each input that fails. */
    struct st_warner complaints;
};

struct st_analyze_outcome {
    struct st_path folder; /* where the results are */
    size_t done;
    size_t failed;
};

/* False if nothing could be started. An input that fails is only counted, and the rest go on. */
bool st_analyze(struct symtrail *symbolizer, const struct st_analyze_request *request,
                struct st_analyze_outcome *outcome, struct st_error *err);

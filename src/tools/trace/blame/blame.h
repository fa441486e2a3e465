/*
 * Which layer is at fault: a test, the C library that its author wrote, or their emulator.
 *
 * Each run replaces one layer of the run before it, so the first that goes wrong names the layer.
 */
#pragma once

#include "base/buffer.h"

#define ST_BLAME_MAX_INPUT (4 * ST_MIB)
#define ST_BLAME_MAX_OUTPUT (16 * ST_MIB)

typedef ST_VEC(const char *) st_words;

struct st_blame_options {
    st_words sources;
    st_words libraries; /* C files, or folders of them */
    st_words includes;
    st_words defines;
    const char *am_home; /* an AbstractMachine checkout, or NULL */

    /* Each compiler is a program and its flags, parted by blanks. NULL for the default. */
    const char *cc;
    const char *cross_cc;
    const char *march;
    uint64_t base;
    uint64_t uart;

    /* In these, {elf} and {bin} stand for the image. The second is optional. */
    st_words emulator;
    const char *reference;

    const char *input; /* a path, or NULL */
    const char *args;
    unsigned timeout_seconds; /* for each run */
    const char *keep;         /* a folder for what is built, or NULL */
};

enum st_blame_way {
    ST_RUN_SANITIZED,
    ST_RUN_SYSTEM,
    ST_RUN_LIBRARY,
    ST_RUN_EMULATOR,
    ST_RUN_LIBRARY_SANITIZED, /* this and the next run only before the emulator is blamed */
    ST_RUN_REFERENCE,
    ST_RUN_COUNT,
};

enum st_ending {
    ST_NOT_RUN,
    ST_EXITED,
    ST_SIGNALLED,
    ST_TIMED_OUT,
    ST_FLOODED,    /* it printed more than ST_BLAME_MAX_OUTPUT */
    ST_UNFINISHED, /* the emulator exited before the test did */
};

struct st_outcome {
    enum st_ending ending;
    int code; /* the exit status or the signal */
    struct st_buffer output;
    struct st_buffer messages; /* standard error, or what an emulator printed after the test */
};

enum st_blame_verdict {
    ST_NO_FAULT,
    ST_UNDEFINED_TEST,
    ST_FAILING_TEST,
    ST_UNSTABLE_TEST,
    ST_FAULTY_LIBRARY,
    ST_UNDEFINED_LIBRARY,
    ST_UNPORTABLE,
    ST_FAULTY_EMULATOR,
    ST_EMULATOR_OR_WORD_SIZE, /* no reference has ruled the second out */
};

struct st_blame {
    enum st_blame_verdict verdict;
    struct st_outcome runs[ST_RUN_COUNT];
    bool wraps; /* the test overflows, so all was built with -fwrapv */
};

/* False if there is no verdict; `details` then has what a tool printed. Free both in any case. */
bool st_blame_run(const struct st_blame_options *options, struct st_blame *blame,
                  struct st_buffer *details, struct st_error *err);
void st_blame_free(struct st_blame *blame);

/* The sanitizer's report in a run's messages, from the start of its line; or an empty slice. */
struct st_slice st_sanitizer_report(const struct st_outcome *outcome);

void st_put_blame_text(struct st_buffer *out, const struct st_blame *blame);
void st_put_blame_json(struct st_buffer *out, const struct st_blame *blame);

/* Up to `most` lines of what a program printed, indented and safe for a terminal. */
void st_put_quoted_lines(struct st_buffer *out, struct st_slice text, size_t most);

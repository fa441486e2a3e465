/* Running a program under a time limit, and keeping what it prints. */
#pragma once

#include "tools/trace/blame/blame.h"

struct st_capture {
    const char *const *command;
    const char *input; /* the path of its standard input, or NULL */
    unsigned timeout_seconds;
    int cancel_fd; /* once this is readable, the run fails */

    /*
     * For an emulator: its standard output is a terminal, so that a crash loses no buffered lines,
     * and it is stopped at the guest's end mark. That counts as an exit.
     */
    bool is_emulator;
};

#define ST_BEGIN_MARK "\n[blame: begin]\n"
#define ST_END_MARK "\n[blame: end "
#define ST_END_MARK_SIZE (sizeof ST_END_MARK "00]\n" - 1)

/* `outcome` is zeroed. False if the program cannot be run. Nothing that it started lives on. */
bool st_capture(const struct st_capture *capture, struct st_outcome *outcome, struct st_error *err);

/* Leaves as an emulator's output only what the guest printed. False if the guest never began. */
bool st_unframe(struct st_outcome *outcome);

/* Where `text` first is in `within`, or NULL. */
ST_INLINE const char *st_find_text(struct st_slice within, const char *text)
{
    return within.length ? memmem(within.text, within.length, text, strlen(text)) : NULL;
}

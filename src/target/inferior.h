/* What is watched: a command that we start, a running process, or all that we can see. */
#pragma once

#include "base/error.h"

struct st_inferior {
    uint32_t pid; /* 0 for all */
    int end_fd;   /* it becomes readable when the process ends; -1 for all */

    /* The rest is private. */
    const char *program; /* NULL unless we started it */
    int gate;            /* the child waits at it, and reports a failed exec through it; or -1 */
    bool was_awaited;
};

/* Call st_inferior_close after either of these, also if it fails. */

/* Takes a running process, by the id of any of its threads; or with 0 all of them. */
bool st_inferior_find(struct st_inferior *inferior, uint32_t pid, struct st_error *err);

enum st_inferior_flags {
    ST_INFERIOR_DIVERTED = 1 << 0, /* its standard output goes to standard error */
    ST_INFERIOR_APART = 1 << 1,    /* in a session of its own, where no terminal signals it */
};

/* Forks a child that waits for st_inferior_release. Catch signals after this, and before that. */
bool st_inferior_fork(struct st_inferior *inferior, char *const *command, unsigned flags,
                      struct st_error *err);

/* Lets the child run its command, and fails if that cannot be run. */
bool st_inferior_release(struct st_inferior *inferior, struct st_error *err);

/* Sends SIGTERM to a command of ours that is still running. */
void st_inferior_terminate(const struct st_inferior *inferior);

/* Lets a command of ours run on, so that closing does not wait for it. */
void st_inferior_leave(struct st_inferior *inferior);

/* Gives a command of ours a moment to end, once. */
void st_inferior_await(struct st_inferior *inferior);

/* Awaits a command of ours. Returns its status as waitpid has it, or -1 without one. */
int st_inferior_close(struct st_inferior *inferior);

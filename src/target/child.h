/*
 * Starting programs. No shell sees their arguments. The DiffTest references link this, so it leaves
 * our own signals alone, and never stops the process.
 */
#pragma once

#include <sys/types.h>

#include "base/error.h"

#define ST_CHILD_MAX_FDS 8

/*
 * Starts `command`, a list that ends with NULL, in a process group of its own. fds[i] becomes its
 * descriptor i, and -1 stands for /dev/null. It is killed when the calling thread ends.
 * Returns its id, or -1; err->code is ENOENT if there is no such program.
 */
pid_t st_child_start(const char *const *command, const int *fds, int fd_count,
                     struct st_error *err);

/* Likewise, but it stays in our process group, so that it may use the terminal. */
pid_t st_child_start_in_front(const char *const *command, const int *fds, int fd_count,
                              struct st_error *err);

/* Whether it has ended. It is still to be finished. */
bool st_child_has_exited(pid_t child);

/* A descriptor that becomes readable when a process ends, or -1 with errno set. */
int st_child_end_fd(pid_t child);

/* Kills all that is left of its process group, and returns its status as waitpid has it, or -1. */
int st_child_finish(pid_t child);

/* The same start in two steps, for a child that may outlive us. These set errno on failure. */

struct st_spawn {
    const char *const *command;
    bool (*prepare)(const void *context); /* runs in the child, so it makes only system calls */
    const void *context;
};

/* Returns the id of a child that waits at *gate, or -1. Closing the gate makes it exit instead. */
pid_t st_child_fork(const struct st_spawn *spawn, int *gate);

/* Lets the child run its command, and fails if that cannot be run. */
bool st_child_release(int gate);

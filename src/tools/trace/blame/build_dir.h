/* A folder in which a test is built in each way, and the commands that build and run it. */
#pragma once

#include "base/arena.h"
#include "tools/trace/blame/blame.h"

struct st_build_dir {
    const struct st_blame_options *options;
    int cancel_fd;
    const char *input; /* a copy of the input, which may have come from a pipe */
    bool is_guest_64;
    bool is_host_64; /* known once the test has been built for the system */

    /* What later builds allow the test, and so its library too. */
    bool wraps; /* signed arithmetic and shifts overflow as the machine's do */
    bool may_misalign;

    /* The rest is private. */
    struct st_arena arena;
    const char *folder;
};

/* Close it after a failure too. */
bool st_build_dir_open(struct st_build_dir *dir, const struct st_blame_options *options,
                       int cancel_fd, struct st_error *err);
void st_build_dir_close(struct st_build_dir *dir);

/* Builds the test for any way but ST_RUN_REFERENCE. A failure leaves the compiler's words. */
bool st_build_dir_build(struct st_build_dir *dir, enum st_blame_way way, struct st_buffer *details,
                        struct st_error *err);

/* Appends the command that runs it, and NULL. The words last as long as the build directory. */
void st_build_dir_command(struct st_build_dir *dir, enum st_blame_way way, st_words *command);

/*
 * A process that stands by to send a stub some last words, should we end without a goodbye: by
 * SIGKILL, or after the link has failed. Private to target/gdb/.
 */
#pragma once

#include <sys/types.h>

#include "base/cursor.h"

/* In the last words, this stands for a wait for the stub's answer, and is not sent. */
#define ST_RESCUE_WAIT '\n'

/* A zeroed one has no process. */
struct st_gdb_rescue {
    pid_t pid;
    int fd;                      /* the process acts when this is closed */
    struct st_last_words *words; /* shared with it */
};

/* If no process can be made, there is no rescue. */
void st_gdb_rescue_start(struct st_gdb_rescue *rescue, int stub_fd);

/* Replaces the last words, unless they are too many. */
void st_gdb_rescue_set_words(struct st_gdb_rescue *rescue, struct st_slice words);

/* Waits for the process, which sends its words only if `is_needed`. */
void st_gdb_rescue_end(struct st_gdb_rescue *rescue, bool is_needed);

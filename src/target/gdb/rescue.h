/*
 * A process that stands by to send a stub some last packets, should we end without a goodbye: by
 * SIGKILL, or after the link has failed. Private to target/gdb/.
 */
#pragma once

#include <sys/types.h>

#include "base/cursor.h"

/* A zeroed one has no process. */
struct st_gdb_rescue {
    pid_t pid;
    int fd; /* the process acts when this is closed */
};

/* If no process can be made, there is no rescue. */
void st_gdb_rescue_start(struct st_gdb_rescue *rescue, int stub_fd, struct st_slice packets);

/* Waits for the process, which sends its packets only if `is_needed`. */
void st_gdb_rescue_end(struct st_gdb_rescue *rescue, bool is_needed);

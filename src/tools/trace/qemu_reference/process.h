/* The process of a QEMU that is stopped at reset, with its GDB stub on a socket of ours. */
#pragma once

#include <pthread.h>
#include <semaphore.h>

#include "base/error.h"

/* All of it is private. It must not move while QEMU runs. */
struct st_qemu_process {
    const char *const *command;
    int stub;
    struct st_error *err;
    pid_t owner;
    pid_t pid;
    pthread_t keeper;
    sem_t has_started;
    sem_t must_end;
};

/* Returns our end of the socket, or -1. */
int st_qemu_process_start(struct st_qemu_process *process, unsigned xlen, struct st_error *err);

/* Call it once after a start that succeeded. */
void st_qemu_process_end(struct st_qemu_process *process);

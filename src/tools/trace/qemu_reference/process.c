#include "tools/trace/qemu_reference/process.h"

#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/parallel.h"
#include "target/child.h"

#define MOST_WORDS 64

/*
 * The kernel kills a child when the thread that made it ends, and our user's thread may end long
 * before its process does. So QEMU has a thread of its own for a parent.
 */
static void *keep(void *argument)
{
    struct st_qemu_process *process = argument;
    int fds[] = {-1, -1, STDERR_FILENO, process->stub};
    pid_t pid = st_child_start(process->command, fds, ST_COUNT(fds), process->err);
    process->pid = pid;
    sem_post(&process->has_started);
    if (pid > 0) {
        (void)TEMP_FAILURE_RETRY(sem_wait(&process->must_end));
        st_child_finish(pid);
    }
    return NULL;
}

static bool start_keeper(struct st_qemu_process *process)
{
    sem_init(&process->has_started, 0, 0);
    sem_init(&process->must_end, 0, 0);

    errno = st_start_thread(&process->keeper, NULL, keep, process);
    if (errno) {
        return st_fail_errno(process->err, "starting QEMU");
    }

    (void)TEMP_FAILURE_RETRY(sem_wait(&process->has_started));
    if (process->pid < 0) {
        pthread_join(process->keeper, NULL);
    }
    return process->pid > 0;
}

/* The user's own words come last, so that they win. `words` is cut up. */
static bool make_command(const char **command, char *words, struct st_error *err)
{
    static const char *const flags[] = {
        "-M",       "virt",         "-bios", "none",     "-nodefaults",
        "-display", "none",         "-S",    "-chardev", "socket,id=stub,fd=3",
        "-gdb",     "chardev:stub",
    };
    char *rest;
    command[0] = strtok_r(words, " \t", &rest);
    memcpy((void *)(command + 1), (const void *)flags, sizeof flags);
    for (size_t count = 1 + ST_COUNT(flags); command[0] && count < MOST_WORDS; count++) {
        command[count] = strtok_r(NULL, " \t", &rest);
        if (!command[count]) {
            return true;
        }
    }
    return st_fail(err, "SYMTRAIL_QEMU must have 1 to %zu words", MOST_WORDS - ST_COUNT(flags) - 1);
}

int st_qemu_process_start(struct st_qemu_process *process, unsigned xlen, struct st_error *err)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) {
        st_error_set_errno(err, errno, "starting QEMU");
        return -1;
    }
    const char *standard = xlen == 32 ? "qemu-system-riscv32" : "qemu-system-riscv64";
    const char *chosen = getenv("SYMTRAIL_QEMU");
    char *words = strdup(chosen && *chosen ? chosen : standard);
    const char *command[MOST_WORDS];
    *process = (struct st_qemu_process){
        .command = command, .stub = ends[1], .err = err, .owner = getpid()};

    bool ok =
        words ? make_command(command, words, err) && start_keeper(process) : st_fail_memory(err);
    process->command = NULL;
    free(words);
    close(ends[1]);
    if (!ok) {
        close(ends[0]);
    }
    return ok ? ends[0] : -1;
}

void st_qemu_process_end(struct st_qemu_process *process)
{
    if (getpid() == process->owner) { /* a fork of our user has no keeper */
        sem_post(&process->must_end);
        pthread_join(process->keeper, NULL);
    }
}

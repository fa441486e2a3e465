#include "target/inferior.h"

#include <poll.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/path.h"
#include "io/file.h"
#include "procfs/host.h"
#include "target/child.h"

#define GRACE_MS 2000

static bool watch_end(struct st_inferior *inferior, struct st_error *err)
{
    inferior->end_fd = st_child_end_fd((pid_t)inferior->pid);
    return inferior->end_fd >= 0 || st_fail_errno(err, "process %u", inferior->pid);
}

static uint32_t process_of(uint32_t tid)
{
    static const char label[] = "\nTgid:";
    struct st_error ignored;
    struct st_path path;
    st_bytes text ST_AUTO_FREE = {0};
    st_path_format(&path, "/proc/%u/status", tid);
    bool ok = st_read_whole(path.text, ST_MIB, &text, &ignored) && st_vec_push(&text, 0);
    const char *line = ok ? strstr((const char *)text.items, label) : NULL;
    return line ? (uint32_t)strtoul(line + strlen(label), NULL, 10) : tid;
}

bool st_inferior_find(struct st_inferior *inferior, uint32_t pid, struct st_error *err)
{
    *inferior = (struct st_inferior){.end_fd = -1, .gate = -1};
    if (!st_proc_is_ours()) {
        return st_fail(err, "/proc is not that of this PID namespace; mount one, as `unshare "
                            "--mount-proc` does");
    }
    inferior->pid = pid ? process_of(pid) : 0;
    return pid == 0 || watch_end(inferior, err);
}

static bool apply_flags(const void *context)
{
    unsigned flags = *(const unsigned *)context;
    if (flags & ST_INFERIOR_APART) {
        setsid();
    }
    if (flags & ST_INFERIOR_DIVERTED) {
        dup2(STDERR_FILENO, STDOUT_FILENO);
    }
    return true;
}

bool st_inferior_fork(struct st_inferior *inferior, char *const *command, unsigned flags,
                      struct st_error *err)
{
    *inferior = (struct st_inferior){.end_fd = -1};
    struct st_spawn spawn = {(const char *const *)command, apply_flags, &flags};
    pid_t pid = st_child_fork(&spawn, &inferior->gate);
    if (pid < 0) {
        return st_fail_errno(err, "starting %s", command[0]);
    }
    inferior->pid = (uint32_t)pid;
    inferior->program = command[0];
    return watch_end(inferior, err);
}

bool st_inferior_release(struct st_inferior *inferior, struct st_error *err)
{
    return st_child_release(inferior->gate) ||
           st_fail_errno(err, "cannot run %s", inferior->program);
}

void st_inferior_terminate(const struct st_inferior *inferior)
{
    if (inferior->program) {
        kill((pid_t)inferior->pid, SIGTERM); /* the number is ours until we wait for it */
    }
}

void st_inferior_leave(struct st_inferior *inferior)
{
    inferior->program = NULL;
}

void st_inferior_await(struct st_inferior *inferior)
{
    if (inferior->program && !inferior->was_awaited) {
        inferior->was_awaited = true;
        poll(&(struct pollfd){inferior->end_fd, POLLIN}, 1, GRACE_MS);
    }
}

int st_inferior_close(struct st_inferior *inferior)
{
    int status = -1;
    if (inferior->gate >= 0) {
        close(inferior->gate); /* a child that still waits at it exits */
    }
    if (inferior->program) {
        st_inferior_await(inferior);
        waitpid((pid_t)inferior->pid, &status, WNOHANG);
    }
    if (inferior->end_fd >= 0) {
        close(inferior->end_fd);
    }
    return status;
}

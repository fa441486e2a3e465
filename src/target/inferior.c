#include "target/inferior.h"

#include <poll.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/path.h"
#include "io/file.h"
#include "procfs/host.h"

#define GRACE_MS 2000
#define NOT_RUN 127

static bool watch_end(struct st_inferior *subject, struct st_error *err)
{
    subject->end_fd = (int)syscall(SYS_pidfd_open, subject->pid, 0);
    return subject->end_fd >= 0 || st_fail_errno(err, "process %u", subject->pid);
}

static uint32_t process_of(uint32_t tid)
{
    static const char label[] = "\nTgid:";
    struct st_error ignored;
    struct st_path path;
    st_bytes text = {0};
    st_path_format(&path, "/proc/%u/status", tid);
    bool ok = st_read_whole(path.text, ST_MIB, &text, &ignored) && st_vec_push(&text, 0);
    const char *line = ok ? strstr((const char *)text.items, label) : NULL;
    uint32_t pid = line ? (uint32_t)strtoul(line + strlen(label), NULL, 10) : tid;
    st_vec_free(&text);
    return pid;
}

bool st_inferior_find(struct st_inferior *subject, uint32_t pid, struct st_error *err)
{
    *subject = (struct st_inferior){.end_fd = -1, .gate = -1};
    if (!st_proc_is_ours()) {
        return st_fail(err, "/proc is not that of this PID namespace; mount one, as `unshare "
                            "--mount-proc` does");
    }
    subject->pid = pid ? process_of(pid) : 0;
    return pid == 0 || watch_end(subject, err);
}

static _Noreturn void run_child(int gate, char *const *command, unsigned flags)
{
    char go;
    if (flags & ST_INFERIOR_APART) {
        setsid();
    }
    if (read(gate, &go, 1) == 1) {
        if (flags & ST_INFERIOR_DIVERTED) {
            dup2(STDERR_FILENO, STDOUT_FILENO);
        }
        st_restore_file_limit();
        execvp(command[0], command);
        int cause = errno;
        send(gate, &cause, sizeof cause, MSG_NOSIGNAL);
    }
    _exit(NOT_RUN);
}

bool st_inferior_fork(struct st_inferior *subject, char *const *command, unsigned flags,
                      struct st_error *err)
{
    *subject = (struct st_inferior){.end_fd = -1, .gate = -1};
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) {
        return st_fail_errno(err, "starting %s", command[0]);
    }
    pid_t pid = fork();
    if (pid == 0) {
        close(ends[0]);
        run_child(ends[1], command, flags);
    }
    bool ok = pid > 0 || st_fail_errno(err, "starting %s", command[0]);
    close(ends[1]);
    subject->gate = ends[0];
    subject->pid = ok ? (uint32_t)pid : 0;
    subject->program = ok ? command[0] : NULL;
    (void)signal(SIGCHLD, SIG_DFL); /* if our parent ignores it, we would get no status */
    return ok && watch_end(subject, err);
}

bool st_inferior_release(struct st_inferior *subject, struct st_error *err)
{
    int cause;
    send(subject->gate, "", 1, MSG_NOSIGNAL);
    if (TEMP_FAILURE_RETRY(read(subject->gate, &cause, sizeof cause)) != sizeof cause) {
        return true;
    }
    errno = cause;
    return st_fail_errno(err, "cannot run %s", subject->program);
}

void st_inferior_terminate(const struct st_inferior *subject)
{
    if (subject->program) {
        kill((pid_t)subject->pid, SIGTERM); /* the number is ours until we wait for it */
    }
}

void st_inferior_leave(struct st_inferior *subject)
{
    subject->program = NULL;
}

void st_inferior_await(struct st_inferior *subject)
{
    if (subject->program && !subject->was_awaited) {
        subject->was_awaited = true;
        poll(&(struct pollfd){subject->end_fd, POLLIN}, 1, GRACE_MS);
    }
}

int st_inferior_close(struct st_inferior *subject)
{
    int status = -1;
    if (subject->gate >= 0) {
        close(subject->gate); /* a child that still waits at it exits */
    }
    if (subject->program) {
        st_inferior_await(subject);
        waitpid((pid_t)subject->pid, &status, WNOHANG);
    }
    if (subject->end_fd >= 0) {
        close(subject->end_fd);
    }
    return status;
}

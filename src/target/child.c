#include "target/child.h"

#include <assert.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "io/file.h"

#define NOT_RUN 127
#define CLOSE_ON_EXEC 4U /* CLOSE_RANGE_CLOEXEC, which older headers lack */

static _Noreturn void run_child(const struct st_spawn *spawn, int gate)
{
    int moved = fcntl(gate, F_DUPFD_CLOEXEC, ST_CHILD_MAX_FDS); /* out of the way of `prepare` */
    gate = moved >= 0 ? moved : gate;

    int cause = spawn->prepare(spawn->context) ? 0 : errno;
    char go;
    if (TEMP_FAILURE_RETRY(read(gate, &go, 1)) == 1) {
        if (cause == 0) {
            st_restore_file_limit();
            execvp(spawn->command[0], (char *const *)spawn->command);
            cause = errno;
        }
        send(gate, &cause, sizeof cause, MSG_NOSIGNAL);
    }
    _exit(NOT_RUN);
}

pid_t st_child_fork(const struct st_spawn *spawn, int *gate)
{
    int ends[2];
    *gate = -1;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) {
        return -1;
    }
    pid_t child = fork();
    if (child == 0) {
        close(ends[0]);
        run_child(spawn, ends[1]);
    }

    int cause = errno;
    close(ends[1]);
    if (child < 0) {
        close(ends[0]);
        errno = cause;
        return -1;
    }
    *gate = ends[0];
    return child;
}

bool st_child_release(int gate)
{
    int cause;
    send(gate, "", 1, MSG_NOSIGNAL);
    if (TEMP_FAILURE_RETRY(read(gate, &cause, sizeof cause)) != sizeof cause) {
        return true;
    }
    errno = cause;
    return false;
}

struct child_setup {
    const int *fds;
    int fd_count;
    pid_t parent;
    bool in_front;
};

static bool place_fds(const int *fds, int count)
{
    int moved[ST_CHILD_MAX_FDS]; /* out of the way first, since one may sit in another's place */
    for (int i = 0; i < count; i++) {
        int fd = fds[i] >= 0 ? fds[i] : open("/dev/null", O_RDWR | O_CLOEXEC);
        moved[i] = fcntl(fd, F_DUPFD_CLOEXEC, count);
    }
    for (int i = 0; i < count; i++) {
        if (moved[i] < 0 || dup2(moved[i], i) < 0) {
            return false;
        }
    }
#ifdef SYS_close_range
    syscall(SYS_close_range, count, ~0U, CLOSE_ON_EXEC);
#endif
    return true;
}

static bool set_up(const void *context)
{
    const struct child_setup *setup = context;
    for (int number = 1; number < NSIG; number++) {
        (void)signal(number, SIG_DFL);
    }
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);

    errno = ESRCH; /* should the parent have ended already */
    return (setup->in_front || setpgid(0, 0) == 0) && prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 &&
           getppid() == setup->parent && place_fds(setup->fds, setup->fd_count);
}

static pid_t start(const char *const *command, const int *fds, int fd_count, bool in_front,
                   struct st_error *err)
{
    assert(fd_count <= ST_CHILD_MAX_FDS);
    int gate;
    struct child_setup setup = {fds, fd_count, getpid(), in_front};
    pid_t child = st_child_fork(&(struct st_spawn){command, set_up, &setup}, &gate);
    bool is_running = child > 0 && st_child_release(gate);
    if (!is_running) {
        st_error_set_errno(err, errno, "cannot run %s", command[0]);
    }
    if (child > 0) {
        close(gate);
        if (!is_running) {
            st_child_finish(child);
        }
    }
    return is_running ? child : -1;
}

pid_t st_child_start(const char *const *command, const int *fds, int fd_count, struct st_error *err)
{
    return start(command, fds, fd_count, false, err);
}

pid_t st_child_start_in_front(const char *const *command, const int *fds, int fd_count,
                              struct st_error *err)
{
    return start(command, fds, fd_count, true, err);
}

bool st_child_has_exited(pid_t child)
{
    siginfo_t info = {0};
    return waitid(P_PID, (id_t)child, &info, WEXITED | WNOWAIT | WNOHANG) != 0 || info.si_pid != 0;
}

int st_child_end_fd(pid_t child)
{
    return (int)syscall(SYS_pidfd_open, child, 0);
}

int st_child_finish(pid_t child)
{
    siginfo_t info;
    int status = -1;
    /* If another part of the process has waited for it, its id may be someone else's by now. */
    if (waitid(P_PID, (id_t)child, &info, WEXITED | WNOWAIT | WNOHANG) == 0) {
        kill(-child, SIGKILL);
        kill(child, SIGKILL); /* it may have left the group */
        (void)TEMP_FAILURE_RETRY(waitpid(child, &status, 0));
    }
    return status;
}

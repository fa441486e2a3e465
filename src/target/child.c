#include "target/child.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "io/file.h"

#define NOT_RUN 127
#define CLOSE_ON_EXEC 4U /* CLOSE_RANGE_CLOEXEC, which older headers lack */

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

static _Noreturn void become(const char *const *command, const int *fds, int fd_count, pid_t parent,
                             int report, bool in_front)
{
    report = fcntl(report, F_DUPFD_CLOEXEC, fd_count);
    for (int number = 1; number < NSIG; number++) {
        (void)signal(number, SIG_DFL);
    }
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);

    if ((in_front || setpgid(0, 0) == 0) && prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 &&
        getppid() == parent && place_fds(fds, fd_count)) {
        st_restore_file_limit();
        execvp(command[0], (char *const *)command);
    }
    int cause = errno;
    (void)!write(report, &cause, sizeof cause);
    _exit(NOT_RUN);
}

static pid_t start(const char *const *command, const int *fds, int fd_count, bool in_front,
                   struct st_error *err)
{
    int report[2];
    if (pipe2(report, O_CLOEXEC) != 0) {
        st_error_set_errno(err, errno, "cannot run %s", command[0]);
        return -1;
    }
    pid_t parent = getpid();
    pid_t child = fork();
    if (child == 0) {
        become(command, fds, fd_count, parent, report[1], in_front);
    }

    int cause = errno;
    close(report[1]);
    if (child > 0 && TEMP_FAILURE_RETRY(read(report[0], &cause, sizeof cause)) == sizeof cause) {
        st_child_finish(child);
        child = -1;
    }
    close(report[0]);
    if (child < 0) {
        st_error_set_errno(err, cause, "cannot run %s", command[0]);
    }
    return child;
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

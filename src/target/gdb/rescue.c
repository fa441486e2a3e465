#include "target/gdb/rescue.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define QUIET_MS 1000 /* after which the stub has said all */
#define MOST_READS 64

/* Other threads may have held locks at the fork, so this makes only system calls. */
static void stand_by(int watched_fd, int stub_fd, struct st_slice packets)
{
    char bytes[4096];
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    setsid(); /* a signal for our process group spares it */
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
        if (fd != watched_fd && fd != stub_fd) {
            close(fd);
        }
    }
    if (read(watched_fd, bytes, 1) != 0 ||
        send(stub_fd, packets.text, packets.length, MSG_NOSIGNAL) < 0) {
        return;
    }

    /* A stub that cannot send an answer hangs up, and forgets the requests that follow. */
    for (int i = 0; i < MOST_READS && poll(&(struct pollfd){stub_fd, POLLIN}, 1, QUIET_MS) > 0 &&
                    read(stub_fd, bytes, sizeof bytes) > 0;) {
        i++;
    }
}

void st_gdb_rescue_start(struct st_gdb_rescue *rescue, int stub_fd, struct st_slice packets)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0) {
        return;
    }
    pid_t pid = fork();
    if (pid == 0) {
        close(ends[1]);
        stand_by(ends[0], stub_fd, packets);
        _exit(0);
    }
    close(ends[0]);
    if (pid < 0) {
        close(ends[1]);
        return;
    }
    *rescue = (struct st_gdb_rescue){pid, ends[1]};
}

void st_gdb_rescue_end(struct st_gdb_rescue *rescue, bool is_needed)
{
    if (!rescue->pid) {
        return;
    }
    if (!is_needed) {
        kill(rescue->pid, SIGKILL);
    }
    close(rescue->fd);
    (void)TEMP_FAILURE_RETRY(waitpid(rescue->pid, NULL, 0));
    *rescue = (struct st_gdb_rescue){0};
}

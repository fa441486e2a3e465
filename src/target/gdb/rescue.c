#include "target/gdb/rescue.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/scan.h"

#define QUIET_MS 1000 /* after which the stub has said all */
#define MOST_READS 64

struct st_last_words {
    size_t length;
    char text[ST_MIB];
};

/* False if the stub says nothing. */
static bool hear(int stub_fd)
{
    char bytes[4096];
    return poll(&(struct pollfd){stub_fd, POLLIN}, 1, QUIET_MS) > 0 &&
           read(stub_fd, bytes, sizeof bytes) > 0;
}

/* A stub that has stalled gets the rest at once, to find when it goes on. */
static void say(int stub_fd, struct st_slice words)
{
    for (bool is_heard = true; words.length > 0;) {
        struct st_slice piece = st_scan_until(&words, ST_RESCUE_WAIT);
        if (send(stub_fd, piece.text, piece.length, MSG_NOSIGNAL) < 0) {
            return;
        }
        is_heard = is_heard && hear(stub_fd);
    }

    /* A stub that cannot send an answer hangs up, and forgets the requests that follow. */
    for (int i = 0; i < MOST_READS && hear(stub_fd);) {
        i++;
    }
}

/* Other threads may have held locks at the fork, so this makes only system calls. */
static void stand_by(int watched_fd, int stub_fd, const struct st_last_words *words)
{
    char byte;
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    setsid(); /* a signal for our process group spares it */
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
        if (fd != watched_fd && fd != stub_fd) {
            close(fd);
        }
    }
    if (read(watched_fd, &byte, 1) == 0) {
        say(stub_fd, (struct st_slice){words->text, words->length});
    }
}

void st_gdb_rescue_start(struct st_gdb_rescue *rescue, int stub_fd)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0) {
        return;
    }
    struct st_last_words *words =
        mmap(NULL, sizeof *words, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pid_t pid = words == MAP_FAILED ? -1 : fork();
    if (pid == 0) {
        close(ends[1]);
        stand_by(ends[0], stub_fd, words);
        _exit(0);
    }

    close(ends[0]);
    if (pid > 0) {
        *rescue = (struct st_gdb_rescue){pid, ends[1], words};
        return;
    }
    close(ends[1]);
    if (words != MAP_FAILED) {
        munmap(words, sizeof *words);
    }
}

void st_gdb_rescue_set_words(struct st_gdb_rescue *rescue, struct st_slice words)
{
    if (rescue->pid && words.length <= sizeof rescue->words->text) {
        memcpy(rescue->words->text, words.text, words.length);
        rescue->words->length = words.length;
    }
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
    munmap(rescue->words, sizeof *rescue->words);
    *rescue = (struct st_gdb_rescue){0};
}

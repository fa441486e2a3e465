#include "target/signals.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "io/byte_source.h"

void st_ending_signals(sigset_t *signals)
{
    sigemptyset(signals);
    sigaddset(signals, SIGINT);
    sigaddset(signals, SIGTERM);
    sigaddset(signals, SIGQUIT);

    struct sigaction hangup;
    if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN) {
        sigaddset(signals, SIGHUP);
    }
}

int st_catch_signals(const sigset_t *signals, struct st_error *err)
{
    int signal_fd = signalfd(-1, signals, SFD_CLOEXEC | SFD_NONBLOCK);
    if (signal_fd < 0) {
        st_fail_errno(err, "signalfd");
        return -1;
    }
    pthread_sigmask(SIG_BLOCK, signals, NULL);
    (void)signal(SIGCHLD, SIG_DFL);
    return signal_fd;
}

void st_release_signals(const sigset_t *signals, int signal_fd)
{
    if (signal_fd >= 0) {
        close(signal_fd);
        pthread_sigmask(SIG_UNBLOCK, signals, NULL);
    }
}

int st_take_signal(int signal_fd)
{
    struct signalfd_siginfo info;
    return read(signal_fd, &info, sizeof info) == sizeof info ? (int)info.ssi_signo : 0;
}

static struct {
    sem_t *semaphore; /* NULL while our handler is not installed */
    sigset_t signals;
    struct sigaction replaced[NSIG];
    atomic_bool has_ending_signal;
} posting;

static void post(int number)
{
    int saved = errno;
    if (number != SIGCHLD) {
        posting.has_ending_signal = true;
    }
    sem_post(posting.semaphore);
    errno = saved;
}

void st_post_on_signals(sem_t *semaphore)
{
    for (int number = 1; posting.semaphore && number < NSIG; number++) {
        if (sigismember(&posting.signals, number) == 1) {
            sigaction(number, &posting.replaced[number], NULL);
        }
    }
    posting.semaphore = semaphore;
    if (!semaphore) {
        return;
    }

    struct sigaction action = {.sa_handler = post, .sa_flags = SA_RESTART};
    posting.has_ending_signal = false;
    st_ending_signals(&posting.signals);
    sigaddset(&posting.signals, SIGCHLD);
    for (int number = 1; number < NSIG; number++) {
        if (sigismember(&posting.signals, number) == 1) {
            sigaction(number, &action, &posting.replaced[number]);
        }
    }
}

bool st_ending_signal_came(void)
{
    return posting.has_ending_signal;
}

static sigset_t stream_signals;

static void release_stream_signals(void)
{
    pthread_sigmask(SIG_UNBLOCK, &stream_signals, NULL);
}

void st_end_streams_on_hangup(void)
{
    static bool is_done;
    if (is_done) {
        return;
    }
    is_done = true;

    struct st_error ignored;
    st_ending_signals(&stream_signals);
    sigdelset(&stream_signals, SIGINT);
    sigdelset(&stream_signals, SIGTERM);
    if (atexit(release_stream_signals) == 0) {
        st_end_streams_on(st_catch_signals(&stream_signals, &ignored));
    }
}

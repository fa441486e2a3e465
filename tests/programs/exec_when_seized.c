/*
 * Two halves of one race. As a program, one of three threads execs on SIGUSR1. As a library (with
 * -DSHIM) in a tracer, it sends that signal before the third PTRACE_SEIZE, and waits until the exec
 * has killed the second thread.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#ifdef SHIM

#define PTRACE_SEIZE 0x4206

static char state_of(pid_t tid)
{
    char text[64];
    char state = 'X';
    sprintf(text, "/proc/%d/stat", tid);
    FILE *file = fopen(text, "r");
    if (file) {
        fscanf(file, "%*d %*s %c", &state);
        fclose(file);
    }
    return state;
}

long ptrace(int request, pid_t tid, void *address, void *data)
{
    static pid_t seized[2];
    static int count;
    if (request == PTRACE_SEIZE && count < 2) {
        seized[count++] = tid;
    } else if (request == PTRACE_SEIZE && count++ == 2) {
        tgkill(seized[0], tid, SIGUSR1);
        while (state_of(seized[1]) != 'Z' && state_of(seized[1]) != 'X') {
            usleep(100);
        }
    }
    long (*real)(int, pid_t, void *, void *) = dlsym(RTLD_NEXT, "ptrace");
    return real(request, tid, address, data);
}

#else

static void become_echo(int number)
{
    execlp("echo", "echo", "execed", NULL);
}

static void *idle(void *unused)
{
    for (;;) {
        pause();
    }
}

int main(void)
{
    pthread_t thread;
    signal(SIGUSR1, become_echo);
    pthread_create(&thread, NULL, idle, NULL);
    pthread_create(&thread, NULL, idle, NULL);
    write(1, "ready\n", 6);
    idle(NULL);
}

#endif

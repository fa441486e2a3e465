// Crashes on a second thread, in victim.c. Its handler writes glibc's backtrace to standard error,
// and to standard output the raw facts that other formats are made of. With an argument, it
// misbehaves for a sanitizer or aborts instead.
#include <assert.h>
#include <execinfo.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

extern "C" void victim_enter(int *place);

namespace shop {
struct Cart {
    int *place;
    volatile int count;
    __attribute__((noinline)) void add();
};

void Cart::add()
{
    victim_enter(place); // @add
    count = count + 1;
}
}

static bool is_asserting;

static void *worker(void *place)
{
    shop::Cart cart = {static_cast<int *>(place), 0};
    assert(!is_asserting); // @assert
    cart.add(); // @worker
    return cart.count ? place : nullptr;
}

static void report(int)
{
    void *frames[64];
    int count = backtrace(frames, 64);
    backtrace_symbols_fd(frames, count, STDERR_FILENO);

    dprintf(STDOUT_FILENO, "%d %d", getpid(), gettid());
    for (int i = 2; i < count; i++) { // past this handler and the return from it
        dprintf(STDOUT_FILENO, " %lu", (unsigned long)frames[i]);
    }
    dprintf(STDOUT_FILENO, "\n");
    char text[4096];
    int maps = open("/proc/self/maps", O_RDONLY);
    for (ssize_t size; (size = read(maps, text, sizeof text)) > 0;) {
        dprintf(STDOUT_FILENO, "%.*s", (int)size, text);
    }
    _exit(1);
}

int main(int argc, char **argv)
{
    const char *mode = argc > 1 ? argv[1] : "";
    is_asserting = strcmp(mode, "assert") == 0;
    int *volatile place = nullptr;
    if (!*mode || is_asserting) {
        signal(SIGSEGV, report);
        signal(SIGABRT, report);
    } else {
        place = static_cast<int *>(malloc(sizeof(int))); // @malloc
    }
    if (strcmp(mode, "freed") == 0) {
        free(place); // @free
    }

    pthread_t thread;
    pthread_create(&thread, nullptr, worker, place);
    if (strcmp(mode, "race") == 0) {
        usleep(100000);
        *place = 1; // @race
    }
    pthread_join(thread, nullptr);
}

/* Dies or keeps busy where there are no unwind rules: in musl, or in code that it generates. */
#include <assert.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define KEPT __attribute__((noipa))
#define WORDS 100000

static volatile long sink;
static char *volatile bad = (char *)8;

KEPT static void measures(void)
{
    sink = (long)strlen(bad);
}

KEPT static void asserts(void)
{
    assert(!bad);
    sink++;
}

KEPT static void formats(void)
{
    char text[32];
    sink = snprintf(text, sizeof text, "%d %s", 1, bad);
}

static int compare(const void *left, const void *right)
{
    int order = strcmp(left, right);
    return sink < 0 ? *bad : order;
}

KEPT static void sorts(int count)
{
    static char words[WORDS][16];
    for (int i = 0; i < count; i++) {
        snprintf(words[i], sizeof *words, "%d", rand());
    }
    qsort(words, count, sizeof *words, compare);
    words[0][0]++;
}

KEPT static void handler(int number)
{
    asserts();
    sink = number;
}

KEPT static void *thread_main(void *unused)
{
    measures();
    sink++;
    return unused;
}

/* x86-64 functions that count their argument down, and then load from `bad` if that is set. */
#define LOOP "\x48\xff\xcf\x75\xfb\x48\x85\xf6\x74\x02\x8b\x06"
static const char *const generated[][2] = {
    {"leaf", LOOP "\xc3"},
    {"pushes", "\x53\x41\x54" LOOP "\x41\x5c\x5b\xc3"},
    {"frame", "\x55\x48\x89\xe5\x48\x83\xec\x40" LOOP "\xc9\xc3"},
    /* Nothing but its frame pointer leads on: it would leave by a jump through rax. */
    {"opaque", "\x55\x48\x89\xe5\x48\x83\xec\x40" LOOP "\xc9\x58\xff\xe0"},
};

KEPT static void calls_generated(const char *name, long count, char *address)
{
    char *code =
        mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_ANONYMOUS | MAP_PRIVATE, -1, 0);
    for (size_t i = 0; i < sizeof generated / sizeof *generated; i++) {
        if (strcmp(name, generated[i][0]) == 0) {
            strcpy(code, generated[i][1]);
        }
    }
    ((void (*)(long, char *))code)(count, address);
    sink++;
}

KEPT static void run(const char *mode, int is_busy)
{
    pthread_t thread;
    if (strcmp(mode, "strlen") == 0) {
        measures();
    } else if (strcmp(mode, "assert") == 0) {
        asserts();
    } else if (strcmp(mode, "printf") == 0) {
        formats();
    } else if (strcmp(mode, "qsort") == 0) {
        sink = is_busy ? 0 : -1;
        sorts(is_busy ? WORDS : 50);
    } else if (strcmp(mode, "handler") == 0) {
        signal(SIGSEGV, handler);
        measures();
    } else if (strcmp(mode, "thread") == 0) {
        pthread_create(&thread, NULL, thread_main, NULL);
        pthread_join(thread, NULL);
    } else {
        calls_generated(mode, is_busy ? 400000000 : 1, is_busy ? NULL : bad);
    }
    sink++;
}

int main(int argc, char **argv)
{
    run(argv[1], argc > 2);
    return sink == -2;
}

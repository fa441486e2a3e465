/*
 * generates STEP...: a JIT compiler for x86-64 in miniature, which takes its steps in order.
 *
 *   map:KIND   maps a page for code: private, shared, memfd, closed (a memfd), heap or file:PATH
 *   put:N      writes a loop there; those for different N share few bytes
 *   run:MS     runs it for this much processor time
 *   name:TEXT  adds a line for it to the perf map, which only `flush` writes out
 *   dump:TEXT  adds a record for it to ./jit-PID.dump, likewise
 *   call:MS    runs a stub without a frame record, which calls back for this long
 *   patch      changes four bytes beside the loop, as a runtime does to a call
 *   move       moves the page with mremap
 *   sleep:MS, fork (the child takes the rest), await (SIGTERM), unlink (the map)
 */
#define _GNU_SOURCE
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define PAGE 4096
#define SIZE 32

static unsigned char *writable, *code;
static FILE *names;
static char path[64];

static double used_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1e3 + now.tv_nsec / 1e6;
}

static void map(const char *kind)
{
    if (strcmp(kind, "heap") == 0) {
        writable = code = aligned_alloc(PAGE, PAGE);
        mprotect(code, PAGE, PROT_READ | PROT_WRITE | PROT_EXEC);
        return;
    }
    if (strcmp(kind, "private") == 0 || strcmp(kind, "shared") == 0) {
        int flags = MAP_ANONYMOUS | (kind[0] == 's' ? MAP_SHARED : MAP_PRIVATE);
        writable = code = mmap(NULL, PAGE, PROT_READ | PROT_WRITE | PROT_EXEC, flags, -1, 0);
        return;
    }
    int fd = kind[0] == 'f' ? open(kind + 5, O_RDWR | O_CREAT, 0700) : memfd_create("code", 0);
    if (ftruncate(fd, PAGE) != 0) {
        exit(1);
    }
    writable = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    code = mmap(NULL, PAGE, PROT_READ | PROT_EXEC, MAP_SHARED, fd, 0);
    if (strcmp(kind, "closed") == 0) {
        close(fd);
    }
}

static void put(int filler)
{
    /* push rbp; mov rbp, rsp; 1: dec rdi; jnz 1b; pop rbp; ret */
    static const unsigned char loop[] = {0x55, 0x48, 0x89, 0xe5, 0x48, 0xff,
                                         0xcf, 0x75, 0xfb, 0x5d, 0xc3};
    memset(writable, filler, SIZE);
    memcpy(writable, loop, sizeof loop);
}

__attribute__((noipa)) void run(double ms)
{
    for (double end = used_ms() + ms; used_ms() < end;) {
        ((void (*)(long))code)(1 << 20);
    }
}

static void name(const char *text)
{
    if (!names) {
        sprintf(path, "/tmp/perf-%d.map", getpid());
        names = fopen(path, "w");
        fprintf(stderr, "%s\n", path);
    }
    fprintf(names, "%lx %x %s\n", (unsigned long)code, SIZE, text);
}

__attribute__((noipa)) void called_back(double ms)
{
    for (double end = used_ms() + ms; used_ms() < end;) {
        for (volatile int i = 0; i < 50000; i++) {
        }
    }
}

__attribute__((noipa)) int call(double ms)
{
    /* sub rsp, 8; call rdi; add rsp, 8; ret */
    static const unsigned char stub[] = {0x48, 0x83, 0xec, 8, 0xff, 0xd7,
                                         0x48, 0x83, 0xc4, 8, 0xc3};
    memcpy(writable, stub, sizeof stub);
    ((void (*)(void (*)(double), double))code)(called_back, ms);
    return 0;
}

/* The mapping announces the file. */
static void dump(const char *text)
{
    static FILE *file;
    if (!file) {
        char dump_path[64];
        sprintf(dump_path, "jit-%d.dump", getpid());
        file = fopen(dump_path, "w+");
        mmap(NULL, PAGE, PROT_READ | PROT_EXEC, MAP_PRIVATE, fileno(file), 0);
        fwrite((unsigned[10]){0x4a695444, 1, 40, 62, 0, getpid()}, 40, 1, file);
    }

    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    struct {
        unsigned kind, size;
        unsigned long time_ns;
        unsigned pid, tid;
        unsigned long vma, address, code_size, index;
    } load = {
        .size = sizeof load + strlen(text) + 1 + SIZE,
        .time_ns = now.tv_sec * 1000000000UL + now.tv_nsec,
        .vma = (unsigned long)code,
        .address = (unsigned long)code,
        .code_size = SIZE,
    };
    fwrite(&load, sizeof load, 1, file);
    fwrite(text, strlen(text) + 1, 1, file);
    fwrite(code, SIZE, 1, file);
    if (strcmp(text, "damaged") == 0) {
        fwrite((char[16]){0}, 16, 1, file);
    }
}

static void await_signal(void)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGTERM);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    dprintf(1, "%d %p\n", getpid(), (void *)code);
    sigwaitinfo(&signals, NULL);
}

int main(int argc, char **argv)
{
    for (int i = 1; i < argc; i++) {
        char *value = argv[i];
        const char *step = strsep(&value, ":");
        if (strcmp(step, "map") == 0) {
            map(value);
        } else if (strcmp(step, "put") == 0) {
            put(atoi(value));
        } else if (strcmp(step, "run") == 0) {
            run(atof(value));
        } else if (strcmp(step, "name") == 0) {
            name(value);
        } else if (strcmp(step, "dump") == 0) {
            dump(value);
        } else if (strcmp(step, "call") == 0) {
            call(atof(value));
        } else if (strcmp(step, "flush") == 0) {
            fflush(NULL);
        } else if (strcmp(step, "patch") == 0) {
            memset(writable + SIZE / 2, 0xee, 4);
        } else if (strcmp(step, "move") == 0) {
            void *place = mmap(NULL, PAGE, PROT_NONE, MAP_ANONYMOUS | MAP_PRIVATE, -1, 0);
            writable = code = mremap(code, PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, place);
        } else if (strcmp(step, "sleep") == 0) {
            usleep(1000 * atoi(value));
        } else if (strcmp(step, "fork") == 0 && fork() != 0) {
            return wait(NULL) < 0;
        } else if (strcmp(step, "await") == 0) {
            await_signal();
        } else if (strcmp(step, "unlink") == 0) {
            unlink(path);
        }
    }
    return 0;
}

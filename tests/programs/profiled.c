/* A program to profile. It measures its work in its own processor time, so load changes nothing. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define FRAME __attribute__((noipa))
#define INLINE static inline __attribute__((always_inline))

static volatile unsigned long sink;

static double used_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1e3 + now.tv_nsec / 1e6;
}

FRAME void burn(double ms)
{
    for (double end = used_ms() + ms; used_ms() < end;) {
        for (int i = 0; i < 50000; i++) {
            sink += i;
        }
    }
}

/* Each does something after its call, so that none is a tail call. */
#define CALLS(name, callee)                                                                        \
    void name(double ms)                                                                           \
    {                                                                                              \
        callee(ms);                                                                                \
        sink++;                                                                                    \
    }

INLINE CALLS(sixty_inlined, burn)
FRAME CALLS(sixty, sixty_inlined)
FRAME CALLS(thirty_inner, burn)
FRAME CALLS(thirty, thirty_inner)
FRAME CALLS(ten, burn)
FRAME CALLS(in_thread, burn)
FRAME CALLS(in_child, burn)
FRAME CALLS(before_exec, burn)
FRAME CALLS(after_exec, burn)

FRAME void read_zeros(double ms)
{
    static char buffer[1 << 20];
    int fd = open("/dev/zero", O_RDONLY);
    for (double end = used_ms() + ms; used_ms() < end;) {
        sink += read(fd, buffer, sizeof buffer);
    }
}

FRAME void descend(int levels, double ms)
{
    volatile char kibibyte[1024];
    kibibyte[0] = 0;
    levels > 1 ? descend(levels - 1, ms) : burn(ms);
    sink += kibibyte[0];
}

static void *run_thread(void *ms)
{
    prctl(PR_SET_NAME, "worker");
    in_thread(*(double *)ms);
    return NULL;
}

/* It is a function "void run(void (*burn)(double), double ms)". */
static void run_library(const char *path, double ms)
{
    void *library = dlopen(path, RTLD_NOW);
    ((void (*)(void (*)(double), double))dlsym(library, "run"))(burn, ms);
    printf("%p\n", dlsym(library, "run"));
    dlclose(library);
}

/* x86-64: count a register down. */
static void run_generated(double ms)
{
    static const unsigned char loop[] = {0xb9, 0, 0, 0x10, 0, 0xff, 0xc9, 0x75, 0xfc, 0xc3};
    void *code = mmap(NULL, 4096, PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    char path[64];
    sprintf(path, "/tmp/perf-%d.map", getpid());
    FILE *names = fopen(path, "w");
    fprintf(names, "%lx %zx generated loop\n", (unsigned long)code, sizeof loop);
    fclose(names);
    memcpy(code, loop, sizeof loop);
    for (double end = used_ms() + ms; used_ms() < end;) {
        ((void (*)(void))code)();
    }
    unlink(path);
}

int main(int argc, char **argv)
{
    const char *mode = argv[1];
    double ms = atof(argv[2]);
    if (strcmp(mode, "shares") == 0) {
        sixty(ms * 0.6);
        thirty(ms * 0.3);
        ten(ms * 0.1);
    } else if (strcmp(mode, "syscalls") == 0) {
        read_zeros(ms);
    } else if (strcmp(mode, "deep") == 0) {
        descend(atoi(argv[3]), ms);
    } else if (strcmp(mode, "family") == 0) {
        pthread_t thread;
        pthread_create(&thread, NULL, run_thread, &ms);
        pthread_join(thread, NULL);
        if (fork() == 0) {
            in_child(ms);
            _exit(0);
        }
        wait(NULL);
        before_exec(ms);
        execl(argv[3], argv[3], "execed", argv[2], NULL);
    } else if (strcmp(mode, "execed") == 0) {
        after_exec(ms);
    } else if (strcmp(mode, "libraries") == 0) {
        for (int i = 3; i < argc; i++) {
            run_library(argv[i], ms);
        }
    } else if (strcmp(mode, "generated") == 0) {
        run_generated(ms);
    } else if (strcmp(mode, "announced") == 0) {
        /* It says its pid once its thread runs, and again when that has done its work. */
        pthread_t thread;
        pthread_create(&thread, NULL, run_thread, &ms);
        dprintf(1, "%d\n", getpid());
        pthread_join(thread, NULL);
        dprintf(1, "%d\n", getpid());
        sleep(120);
    }
    return 0;
}

/* Dies or waits in the way that its first argument names. Every call chain ends in main. */
#define _GNU_SOURCE
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

#ifdef __clang__
#define KEPT __attribute__((noinline, disable_tail_calls))
#else
#define KEPT __attribute__((noipa))
#endif
#define INLINED static inline __attribute__((always_inline))

/* After a call, it keeps that from becoming a jump. */
#define STAY() __asm__ volatile("" ::: "memory")

int *volatile nowhere;
void (*volatile no_function)(void);
volatile int arrived;
static pthread_barrier_t barrier;

KEPT void fault(void) { *nowhere = 1; }
INLINED void inner(void (*last)(void)) { last(); STAY(); }
INLINED void outer(void (*last)(void)) { inner(last); STAY(); }
KEPT void middle(void (*last)(void)) { outer(last); STAY(); }

KEPT void aborts(void) { abort(); }
KEPT void calls_null(void) { no_function(); STAY(); }

/* On x86-64 this takes rules with expressions. */
KEPT void realigns_by(int size)
{
    volatile char aligned[64] __attribute__((aligned(64)));
    volatile char *sized = __builtin_alloca(size);
    aligned[0] = sized[0] = 1;
    fault();
    STAY();
}
KEPT void realigns(void) { realigns_by(100); STAY(); }

KEPT void in_vdso(void) { clock_getres(CLOCK_MONOTONIC, (struct timespec *)8); STAY(); }

static void (*in_handler)(void);
KEPT void handler(int number) { (void)number; in_handler(); STAY(); }
KEPT void handles(void (*action)(void), int flags)
{
    static char stack[1 << 16];
    sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL);
    in_handler = action;
    sigaction(SIGSEGV, &(struct sigaction){.sa_handler = handler, .sa_flags = flags}, NULL);
}

KEPT int recurses(int left, void (*last)(void))
{
    if (left == 0)
        last();
    else
        recurses(left - 1, last);
    STAY();
    return left;
}

/* Changes the copy of its caller's return address on the stack. */
KEPT void overwrite(unsigned long old, unsigned long new)
{
    volatile unsigned long *from = __builtin_dwarf_cfa();
#ifdef __i386__
    from += 2; /* its own arguments */
#endif
    while (*from != old)
        from++;
    *from = new;
}
static unsigned long planted;
static int returns;
KEPT void smashed(void)
{
    unsigned long old = (unsigned long)__builtin_return_address(0);
    overwrite(old, planted ? planted : (unsigned long)recurses + 8);
    if (!returns)
        fault();
    STAY();
}

KEPT void waits(void)
{
    if (__atomic_add_fetch(&arrived, 1, __ATOMIC_SEQ_CST) == 1)
        write(1, "ready\n", 6);
    for (;;)
        pause();
}
KEPT void meets(void) { __atomic_add_fetch(&arrived, 1, __ATOMIC_SEQ_CST); pthread_barrier_wait(&barrier); STAY(); }
KEPT void *worker(void *depth) { recurses((int)(long)depth, meets); STAY(); return NULL; }
KEPT void *faulter(void *unused) { middle(fault); STAY(); return unused; }

/* Thread N waits N % 8 calls deep. */
KEPT void start_workers(int count)
{
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 1 << 17);
    pthread_barrier_init(&barrier, NULL, count + 1);
    for (long i = 0; i < count; i++) {
        pthread_t thread;
        pthread_create(&thread, &small, worker, (void *)(i % 8));
        pthread_setname_np(thread, "worker");
    }
    while (arrived < count)
        usleep(1000);
    usleep(50000);
    arrived = 0;
}

KEPT void coroutine(void) { middle(fault); STAY(); }
KEPT void switches(void)
{
    static char stack[1 << 16];
    static ucontext_t context;
    getcontext(&context);
    context.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
    makecontext(&context, coroutine, 0);
    setcontext(&context);
}

/* The child keeps its parent in a wait that no tracer can interrupt, until its input ends. */
KEPT void blocks(void)
{
    char byte;
    if (vfork() == 0) {
        write(1, "ready\n", 6);
        read(0, &byte, 1);
        _exit(0);
    }
    STAY();
}

/* Prints how many SIGRTMIN came before SIGRTMIN + 1. */
static void count(int number)
{
    static int seen;
    if (number == SIGRTMIN)
        seen++;
    else
        exit(printf("%d\n", seen) < 0);
}
KEPT void counts(void)
{
    struct sigaction action = {.sa_handler = count};
    sigfillset(&action.sa_mask);
    sigaction(SIGRTMIN, &action, NULL);
    sigaction(SIGRTMIN + 1, &action, NULL);
}

int main(int argc, char **argv)
{
    const char *mode = argv[1];
    int number = argc > 2 ? atoi(argv[2]) : 3;
    pthread_t thread;
#define IS(name) (strcmp(mode, name) == 0)
    if (IS("fault")) middle(fault);
    if (IS("abort")) middle(aborts);
    if (IS("null")) middle(calls_null);
    if (IS("realign")) middle(realigns);
    if (IS("vdso")) middle(in_vdso);
    if (IS("handler")) handles(aborts, 0), middle(fault);
    if (IS("altstack")) handles(aborts, SA_ONSTACK), middle(fault);
    if (IS("info-handler")) handles(aborts, SA_SIGINFO), middle(fault);
    if (IS("null-handler")) handles(aborts, 0), middle(calls_null);
    if (IS("overflow")) recurses(-1, fault);
    if (IS("context")) switches();
    if (IS("smash")) planted = 0x414141414140, middle(smashed);
    if (IS("smash-return")) planted = 0x414141414140, returns = 1, middle(smashed);
    if (IS("smash-code")) middle(smashed);
    if (IS("threads")) {
        start_workers(number);
        pthread_create(&thread, NULL, faulter, NULL);
        pthread_join(thread, NULL);
    }
    if (IS("wait")) start_workers(number), middle(waits);
    if (IS("wait-deep")) recurses(number, waits);
    if (IS("wait-altstack")) handles(waits, SA_ONSTACK), middle(fault);
    if (IS("wait-leaderless")) start_workers(number), write(1, "ready\n", 6), pthread_exit(NULL);
    if (IS("block")) middle(blocks);
    if (IS("count")) counts(), middle(waits);
    STAY();
    return 0;
}

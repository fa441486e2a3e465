/* odd_stacks MODE MS [NUMBER]: it works for so much processor time, on a stack that is hard to
 * take. */
#define _GNU_SOURCE
#include <alloca.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <ucontext.h>

#define FRAME __attribute__((noipa))

static volatile unsigned long sink;
static double ms;
static int number;

static double used_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1e3 + now.tv_nsec / 1e6;
}

#define SPINS(name)                                                                                \
    FRAME void name(void)                                                                          \
    {                                                                                              \
        for (int i = 0; i < 50000; i++) {                                                          \
            sink += i;                                                                             \
        }                                                                                          \
    }

SPINS(spin)
SPINS(spin_left)
SPINS(spin_right)

FRAME void burn(void)
{
    for (double end = used_ms() + ms; used_ms() < end;) {
        spin();
    }
}

FRAME void large_frame(void)
{
    volatile char buffer[1 << 17];
    for (size_t i = 0; i < sizeof buffer; i += 512) {
        buffer[i] = 1;
    }
    burn();
    sink += buffer[0];
}

FRAME void *untouched_frame(void *unused)
{
    volatile char line[20000];
    line[0] = 1;
    burn();
    sink += line[0];
    return unused;
}

FRAME void descend(int levels)
{
    volatile char locals[500];
    locals[0] = 0;
    levels > 1 ? descend(levels - 1) : burn();
    sink += locals[0];
}

FRAME void *start_descent(void *unused)
{
    descend(number);
    sink++;
    return unused;
}

FRAME void on_signal(int signal)
{
    burn();
    sink += signal;
}

FRAME void *raise_signal(void *unused)
{
    sigaltstack(&(stack_t){.ss_sp = malloc(1 << 20), .ss_size = 1 << 20}, NULL);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_signal, .sa_flags = SA_ONSTACK}, NULL);
    raise(SIGUSR1);
    sink++;
    return unused;
}

/* Its stack lies in the middle of a far larger mapping. */
static void run_coroutine(void)
{
    static ucontext_t caller, callee;
    getcontext(&callee);
    callee.uc_stack = (stack_t){.ss_sp = malloc(64 << 20), .ss_size = 1 << 20};
    callee.uc_link = &caller;
    makecontext(&callee, (void (*)(void))start_descent, 0);
    swapcontext(&caller, &callee);
}

/* Two stacks that have the same frames at the same addresses, but for one far from the leaf. */
FRAME void shared(int levels, void (*leaf)(void))
{
    levels > 1 ? shared(levels - 1, leaf) : leaf();
    sink++;
}

FRAME void left(void)
{
    shared(20, spin_left);
    sink++;
}

FRAME void right(void)
{
    shared(20, spin_right);
    sink++;
}

/* Two more, which only the frame pointer tells apart: the long one leaves the other's words whole.
 */
FRAME void stretch(char *goal, void (*leaf)(void))
{
    char *volatile room = alloca((char *)__builtin_frame_address(0) - goal);
    shared(2, leaf);
    sink += room != NULL;
}

FRAME void detour(char *goal, void (*leaf)(void))
{
    volatile char room[1024];
    room[0] = 0;
    stretch(goal, leaf);
    sink += room[0];
}

FRAME void from_one_call(void (*callee)(char *, void (*)(void)), char *goal, void (*leaf)(void))
{
    callee(goal, leaf);
    sink++;
}

FRAME void alternate(int stretches)
{
    char *goal = (char *)__builtin_frame_address(0) - 4096;
    for (double end = used_ms() + ms; used_ms() < end;) {
        for (volatile int turn = 0; stretches && turn < 20; turn++) {
            from_one_call(turn % 2 ? detour : stretch, goal, turn % 2 ? spin_left : spin_right);
        }
        if (!stretches) {
            left();
            right();
        }
    }
}

static void in_thread(void *(*run)(void *))
{
    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 16 << 20);
    pthread_create(&thread, &attributes, run, NULL);
    pthread_join(thread, NULL);
}

int main(int argc, char **argv)
{
    const char *mode = argv[1];
    ms = atof(argv[2]);
    number = argc > 3 ? atoi(argv[3]) : 0;
    if (strcmp(mode, "large") == 0) {
        large_frame();
    } else if (strcmp(mode, "untouched") == 0) {
        in_thread(untouched_frame);
    } else if (strcmp(mode, "deep") == 0) {
        start_descent(NULL);
    } else if (strcmp(mode, "deep-thread") == 0) {
        in_thread(start_descent);
    } else if (strcmp(mode, "handler") == 0) {
        raise_signal(NULL);
    } else if (strcmp(mode, "handler-thread") == 0) {
        in_thread(raise_signal);
#ifdef __GLIBC__
    } else if (strcmp(mode, "coroutine") == 0) {
        run_coroutine();
#endif
    } else {
        alternate(strcmp(mode, "stretch") == 0);
    }
    return 0;
}

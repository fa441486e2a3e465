/* Prints its stack as glibc does, from the place that its argument names. Lines have @marks. */
#include <execinfo.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>
#include <unistd.h>

#define WHOLE __attribute__((noipa))

static volatile int sink;
static char *volatile nowhere;
static int skipped;

WHOLE void print_stack(void)
{
    void *stack[32];
    int count = backtrace(stack, 32); /* @print_stack */
    backtrace_symbols_fd(stack + skipped, count - skipped, STDERR_FILENO);
    sink++;
}

#ifdef GROWN
WHOLE void added_later(void)
{
    __asm__ volatile(".fill 37, 1, 0x90");
}
#endif

#define TWIN(name, step)                                                                           \
    WHOLE void name(void)                                                                          \
    {                                                                                              \
        print_stack();                                                                             \
        sink += (step);                                                                            \
    }
#ifdef SWAPPED
TWIN(load, 3)
TWIN(save, 2)
#else
TWIN(save, 2) /* @save */
TWIN(load, 3) /* @load */
#endif

/* Twins too, but each ends by jumping to the next. */
#define RELAY(name, place, next)                                                                   \
    WHOLE void name(void)                                                                          \
    {                                                                                              \
        if (sink == (place)) {                                                                     \
            print_stack();                                                                         \
        }                                                                                          \
        next();                                                                                    \
    }
WHOLE void finish(void)
{
}
RELAY(third, 7, finish) /* @third */
RELAY(second, 8, third)
RELAY(start, 9, second)

WHOLE void on_signal(int number)
{
    print_stack(); /* @on_signal */
    _exit(number > 0);
}

WHOLE void give_up(void)
{
    abort(); /* @give_up */
}

WHOLE int at_entry(const char *text)
{
    return *text; /* @at_entry */
}

WHOLE int after_call(void)
{
    const char *text = getenv("no such variable");
    sink = *text; /* @after_call */
    return 0;
}

WHOLE int in_libc(void)
{
    return (int)strlen(nowhere) + 1; /* @in_libc */
}

WHOLE int compare(const void *a, const void *b)
{
    print_stack(); /* @compare */
    return a < b;
}

WHOLE void *in_thread(void *unused)
{
    print_stack(); /* @in_thread */
    return unused;
}

WHOLE void in_callback(const char *how)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    static char stack[1 << 16];
    static ucontext_t here, there;
    pthread_t thread;
    if (strcmp(how, "qsort") == 0) {
        qsort(stack, 2, 1, compare); /* @qsort */
    } else if (strcmp(how, "once") == 0) {
        pthread_once(&once, save); /* @once */
    } else if (strcmp(how, "thread") == 0) {
        pthread_create(&thread, NULL, in_thread, NULL);
        pthread_join(thread, NULL);
    } else if (strcmp(how, "context") == 0) {
        getcontext(&there);
        there.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
        there.uc_link = &here;
        makecontext(&there, save, 0);
        swapcontext(&here, &there);
    }
    sink++;
}

int main(int argc, char **argv)
{
    const char *how = argv[1];
    skipped = argc > 2 ? atoi(argv[2]) : 0;
    if (!getenv("UNHANDLED")) {
        signal(SIGSEGV, on_signal);
        signal(SIGABRT, on_signal);
    }

    if (strcmp(how, "save") == 0) {
        save();
    } else if (strcmp(how, "load") == 0) {
        load();
    } else if (strcmp(how, "relay") == 0) {
        sink = 7;
        start();
    } else if (strcmp(how, "give_up") == 0) {
        give_up();
    } else if (strcmp(how, "at_entry") == 0) {
        sink = at_entry(nowhere);
    } else if (strcmp(how, "after_call") == 0) {
        sink = after_call();
    } else if (strcmp(how, "in_libc") == 0) {
        sink = in_libc();
    } else {
        in_callback(how);
    }
    return 1;
}

// A Linux program with what its libraries bring: exceptions, a signal, threads and user contexts.
#include <csignal>
#include <cstdlib>
#include <thread>
#include <ucontext.h>

#define FUNCTION extern "C" __attribute__((noipa))

static volatile int sink;
static ucontext_t outer, inner;

FUNCTION void mark() { sink = sink + 1; }
FUNCTION void thrower(int n) { n ? thrower(n - 1) : throw n; sink = 0; }
FUNCTION void catcher() { try { thrower(3); } catch (int) { mark(); } sink = 0; }
FUNCTION void on_signal(int) { mark(); sink = 0; }
FUNCTION void in_thread() { mark(); sink = 0; }
FUNCTION int compare(const void *a, const void *b) { return *(const int *)a - *(const int *)b; }

FUNCTION void coroutine()
{
    for (;;) {
        mark();
        swapcontext(&inner, &outer);
    }
}

int main()
{
    catcher();
    mark();
    signal(SIGUSR1, on_signal);
    raise(SIGUSR1);
    mark();

    int numbers[] = {3, 1, 2};
    qsort(numbers, 3, sizeof *numbers, compare);
    std::thread(in_thread).join();
    mark();

    static char stack[65536];
    getcontext(&inner);
    inner.uc_stack = {stack, 0, sizeof stack};
    makecontext(&inner, coroutine, 0);
    for (int i = 0; i < 2; i++) {
        swapcontext(&outer, &inner);
        mark();
    }
    return 0;
}

/* Linked at a fixed address, this runs on a stack below 4 GiB. With -m32 it needs no C library. */
#define FRAME __attribute__((noipa))

static volatile unsigned long sink;

FRAME void spin(void)
{
    for (volatile int i = 0; i < 40000000; i++) {
        sink++;
    }
}

FRAME void parse(void)
{
    spin();
    sink++;
}

FRAME void handle(void)
{
    parse();
    sink++;
}

#ifdef __i386__
void _start(void)
{
    handle();
    __asm__ volatile("int $0x80" : : "a"(1), "b"(0));
}
#else
#include <ucontext.h>

int main(void)
{
    static ucontext_t home, fiber;
    static char stack[65536];
    getcontext(&fiber);
    fiber.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
    fiber.uc_link = &home;
    makecontext(&fiber, handle, 0);
    return (unsigned long)stack >> 32 || swapcontext(&home, &fiber);
}
#endif

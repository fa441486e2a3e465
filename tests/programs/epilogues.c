/* A bare RISC-V program in which `inner` keeps registers, and has a frame to pop. */
volatile int count;
static char stack[4096] __attribute__((used, aligned(16)));

__attribute__((noinline)) int leaf(void)
{
    return count++;
}

__attribute__((noinline)) int inner(void)
{
    return leaf() * leaf();
}

__attribute__((noinline)) int middle(void)
{
    return inner() + 1;
}

__attribute__((noinline)) void outer(void)
{
    for (;;) {
        count = middle();
    }
}

__asm__(".pushsection .text.start, \"ax\"\n"
        ".globl _start\n"
        "_start: lla sp, stack + 4096\n"
        "call outer\n"
        ".popsection");

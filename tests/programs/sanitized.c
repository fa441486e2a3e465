/* Has two leaks, or with an argument two kinds of undefined behaviour. */
#include <limits.h>
#include <stdlib.h>

#define KEEP __attribute__((noinline))

static void *volatile block;
static volatile int sink;

KEEP static void leak_small(void)
{
    block = malloc(10);
}

KEEP static void leak_large(void)
{
    block = malloc(20);
}

KEEP static void add(int number)
{
    sink = INT_MAX + number;
}

KEEP static void shift(int number)
{
    sink = 1 << (40 + number);
}

int main(int argc, char **argv)
{
    if (argv[1]) {
        add(argc);
        shift(argc);
    } else {
        leak_small();
        leak_large();
    }
    block = NULL;
    return 0;
}

/* Each way in which the calling convention passes a value. */
#include "rt.h"

#define CALLED __attribute__((noinline, used))

enum colour {
    RED,
    GREEN,
};

struct pair {
    int low;
    int high;
};

struct mixed {
    float weight;
    int count;
};

struct large {
    long items[5];
};

volatile long long sink;
volatile int three = 3;

CALLED int scalars(char letter, const char *text, enum colour colour, _Bool flag, short small)
{
    sink = letter + text[0] + colour + flag;
    return small * 2;
}

CALLED long long wide(int first, long long second)
{
    return first + second;
}

CALLED double floats(float a, int b, double c)
{
    sink = b + (a > 0);
    return c;
}

CALLED struct mixed structs(struct pair pair, struct mixed mixed)
{
    mixed.count += pair.low + pair.high;
    return mixed;
}

CALLED struct large by_address(int added, struct large large)
{
    large.items[4] += added;
    return large;
}

CALLED int spilled(int a, int b, int c, int d, int e, int f, int g, long long h, int i, long long j)
{
    sink = h + j;
    return a + b + c + d + e + f + g + i;
}

/* With optimization it becomes a clone that takes one argument. */
static __attribute__((noinline)) int cloned(int fixed, int varied)
{
    sink = varied;
    return fixed * varied;
}

CALLED int factorial(int n)
{
    int rest = n > 1 ? factorial(n - 1) : 1;
    sink = rest;
    return n * rest;
}

void *memcpy(void *to, const void *from, __SIZE_TYPE__ size)
{
    for (__SIZE_TYPE__ i = 0; i < size; i++) {
        ((volatile char *)to)[i] = ((const char *)from)[i];
    }
    return to;
}

int main(void)
{
    struct large large = {{1, 2, 3, 4, 5}};
    rt_putchar('.');
    sink = scalars('x', "text", GREEN, 1, -4);
    sink = wide(-1, 1LL << 40);
    sink = floats(1.5F, 2, -0.25) < 0;
    sink = structs((struct pair){1, 2}, (struct mixed){0.5F, 4}).count;
    sink = by_address(10, large).items[4];
    sink = spilled(1, 2, 3, 4, 5, 6, 7, 8LL << 32, 9, -10);
    sink = cloned(5, three) + cloned(5, three + 1);
    return factorial(three + 1) != 24;
}

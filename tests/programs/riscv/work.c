#include <setjmp.h>

#include "diary.h"

typedef int step(struct diary *, int, int);
static volatile int sink;

FUNCTION int leaf(struct diary *diary, int depth, int value)
{
    NOTE(diary, depth);
    return value + 1;
}

FUNCTION static int divide(struct diary *diary, int depth, int value)
{
    NOTE(diary, depth);
    return (int)((value * 0x123456789ULL) / (unsigned long long)(sink | 3)) & 7;
}

FUNCTION static int fib(struct diary *diary, int depth, int n)
{
    NOTE(diary, depth);
    if (n < 2) {
        if (diary->pause && n) {
            diary->pause(diary, depth + 1);
        }
        return n;
    }
    volatile int sum = fib(diary, depth + 1, n - 1) + fib(diary, depth + 1, n - 2);
    return sum;
}

static int odd(struct diary *diary, int depth, int n);

FUNCTION static int even(struct diary *diary, int depth, int n)
{
    NOTE(diary, depth);
    return n == 0 ? 1 : odd(diary, depth + 1, n - 1);
}

FUNCTION static int odd(struct diary *diary, int depth, int n)
{
    NOTE(diary, depth);
    return n == 0 ? leaf(diary, depth + 1, -1) : even(diary, depth + 1, n - 1);
}

static step *volatile steps[] = {leaf, divide, even, fib};

FUNCTION static int forward(struct diary *diary, int depth, int value)
{
    NOTE(diary, depth);
    return steps[value & 3](diary, depth + 1, value & 3);
}

FUNCTION static int choose(struct diary *diary, int depth, int value)
{
    NOTE(diary, depth);
    switch (value) {
    case 0: return leaf(diary, depth + 1, 5);
    case 1: return 3 * divide(diary, depth + 1, 9);
    case 2: return even(diary, depth + 1, 5);
    case 3: return fib(diary, depth + 1, 4) + 7;
    case 4: return forward(diary, depth + 1, (int)diary->seed >> 8);
    case 5: return sink;
    case 6: return steps[diary->seed >> 9 & 3](diary, depth + 1, 2) - 1;
    default: return 0;
    }
}

FUNCTION static int fall(struct diary *diary, int depth, int n, jmp_buf *back)
{
    NOTE(diary, depth);
    if (n == 0) {
        longjmp(*back, 1);
    }
    volatile int result = fall(diary, depth + 1, n - 1, back);
    return result;
}

/* The longjmp goes to the outermost of its frames, past the others. */
FUNCTION static int guard(struct diary *diary, int depth, int n, jmp_buf *back)
{
    NOTE(diary, depth);
    jmp_buf here;
    if (!back && setjmp(here)) {
        volatile int result = leaf(diary, depth + 1, 0);
        return result;
    }
    volatile int result = n ? guard(diary, depth + 1, n - 1, back ? back : &here)
                            : fall(diary, depth + 1, 2, back);
    return result;
}

FUNCTION int work(struct diary *diary, int depth)
{
    NOTE(diary, depth);
    int sum = 0;
    for (int i = 0; i < 8; i++) {
        diary->seed = diary->seed * 1103515245 + 12345;
        sum += choose(diary, depth + 1, (i + (diary->seed >> 16)) % 8);
        sum += choose(diary, depth + 1, i);
    }
#ifndef NO_LONGJMP
    sum += guard(diary, depth + 1, 2, 0);
#endif
    return sum;
}

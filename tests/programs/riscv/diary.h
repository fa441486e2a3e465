/*
 * The known call tree: each function notes its name and its depth in the source, which it is passed.
 * A thread, a hart and the trap handler each have a diary. Nothing here makes a call.
 */
#pragma once

#include "rt.h"

#define FUNCTION __attribute__((noipa))

struct diary {
    unsigned count;
    unsigned seed;
    void (*pause)(struct diary *, int); /* called now and then, if it is set */
    const char *names[4096];
    short depths[4096];
};

#define NOTE(book, depth)                                                                         \
    ((book)->names[(book)->count] = __func__, (book)->depths[(book)->count++] = (depth))

RT_INLINE void print_diary(char title, const struct diary *diary)
{
    for (unsigned i = 0; i < diary->count; i++) {
        rt_putchar(title);
        rt_putchar('0' + diary->depths[i]);
        rt_print(diary->names[i]);
        rt_putchar('\n');
    }
}

/* Tail calls, a jump table, recursion, calls through pointers, libgcc and longjmp. */
int work(struct diary *diary, int depth);
int leaf(struct diary *diary, int depth, int value);

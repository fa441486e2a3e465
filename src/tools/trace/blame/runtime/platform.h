/* What a test and its library stand on in every build: AbstractMachine's TRM, and an input. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define HEAP_SIZE (16 << 20)

struct area {
    void *start;
    void *end;
};

extern struct area heap;
void putch(char character);
_Noreturn void halt(int code);
int getch(void); /* the next byte of the input, or -1 */

/* `trace blame` writes these for each run. */
extern const unsigned char blame_input[];
extern const size_t blame_input_size;
extern char blame_args[];
extern const int blame_main_takes_string; /* as AbstractMachine's does */

static inline int next_input(void)
{
    static size_t at;
    return at < blame_input_size ? blame_input[at++] : -1;
}

/* Both kinds of main take their first parameter in one register. */
static inline int call_main(int (*main_function)(uintptr_t first, char **second))
{
    static char name[] = "test";
    static char *words[3] = {name};
    words[1] = blame_args[0] ? blame_args : NULL;
    uintptr_t count = words[1] ? 2 : 1;
    return main_function(blame_main_takes_string ? (uintptr_t)blame_args : count, words);
}

/* An exit status has eight bits, and a failure must stay one. */
static inline int status_of(int code)
{
    return code && !(code & 0xff) ? 1 : code & 0xff;
}

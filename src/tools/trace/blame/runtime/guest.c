/*
 * The platform on bare RISC-V. It needs only RAM and a UART's data register. The output is framed
 * by marks that carry the exit status, so what the emulator itself prints or returns is of no
 * account. It uses few kinds of instruction, since any of them may be broken.
 */
#include "platform.h"

#define WEAK __attribute__((weak))

int test_main(uintptr_t first, char **second) __asm__("main");
void blame_start(void);

/* From the linker. */
extern char blame_uart[];
extern char blame_heap[];

struct area heap = {blame_heap, blame_heap + HEAP_SIZE};
static volatile char *volatile uart =
    blame_uart; /* it may be out of a pc-relative address's reach */

__asm__(".section .blame_entry, \"ax\"\n"
        ".globl _start\n"
        "_start: lla sp, blame_heap\n"
        "        call blame_start\n"
        ".text");

void putch(char character)
{
    *uart = character;
}

int getch(void)
{
    return next_input();
}

static void print(const char *text)
{
    while (*text) {
        putch(*text++);
    }
}

void halt(int code)
{
    print("\n[blame: end ");
    putch("0123456789abcdef"[status_of(code) >> 4]);
    putch("0123456789abcdef"[status_of(code) & 15]);
    print("]\n");
    for (;;) {
        __asm__ volatile("li a0, 0; ebreak"); /* NEMU stops here; others are killed */
    }
}

void blame_start(void)
{
    print("\n[blame: begin]\n");
    halt(call_main(test_main));
}

/* The compiler may call these, and the library need not have them. */

WEAK void exit(int code)
{
    halt(code);
}

WEAK void abort(void)
{
    halt(134);
}

WEAK void *memcpy(void *to, const void *from, size_t size)
{
    for (size_t i = 0; i < size; i++) {
        ((char *)to)[i] = ((const char *)from)[i];
    }
    return to;
}

WEAK void *memset(void *to, int value, size_t size)
{
    for (size_t i = 0; i < size; i++) {
        ((char *)to)[i] = (char)value;
    }
    return to;
}

/*
 * A program for the emulator, and for QEMU's `virt` machine: it prints a moving average.
 *
 *   riscv64-unknown-elf-gcc -march=rv32im -mabi=ilp32 -g -O1 -ffreestanding -nostdlib \
 *       -T link.ld average.c -o average.elf
 */
#include <stdint.h>

#define UART ((volatile char *)0x10000000)
#define FINISHER ((volatile uint32_t *)0x100000)

void reset(void);

__asm__(".section .start, \"ax\"; .globl _start; _start: la sp, stack_top; call reset; .text");

static const int8_t samples[] = {12, 40, 31, 5, -48, -90, -17, 26};

static __attribute__((noinline)) void print_number(int value)
{
    if (value < 0) {
        *UART = '-';
        value = -value;
    }
    if (value >= 10) {
        print_number(value / 10);
    }
    *UART = (char)('0' + value % 10);
}

static __attribute__((noinline)) int smooth(int average, int sample)
{
    return average + ((sample - average) >> 1);
}

static __attribute__((noinline)) void print_averages(void)
{
    int average = 0;
    for (unsigned i = 0; i < sizeof samples; i++) {
        average = smooth(average, samples[i]);
        print_number(average);
        *UART = i + 1 < sizeof samples ? ' ' : '\n';
    }
}

void reset(void)
{
    print_averages();
    *FINISHER = 0x5555;
}

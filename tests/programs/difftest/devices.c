/* All that a reference cannot repeat: a UART, a timer and its interrupts, counters, and traps. */
#include "rt.h"

static volatile unsigned ticks, exceptions;
volatile unsigned stamps[2];

static void print(const char *text)
{
    while (*text) {
        while (!(*(volatile char *)0x10000005 & 0x20)) {
        }
        rt_putchar(*text++);
    }
}

__attribute__((interrupt, aligned(4))) static void handle(void)
{
    if ((long)RT_READ_CSR(mcause) < 0) {
        ticks += RT_READ_CSR(mstatus) == 0x1880;
        rt_set_timer(0, 97);
    } else {
        exceptions += RT_READ_CSR(mcause);
        RT_WRITE_CSR(mepc, RT_READ_CSR(mepc) + 4);
    }
}

int main(void)
{
    RT_WRITE_CSR(mtvec, handle);
    stamps[0] = *(volatile unsigned *)0x200bff8;
    stamps[1] = RT_READ_CSR(mcycle) - stamps[0];
    __asm__ volatile("ecall; .word 0xffffffff; unimp");
    print("traps\n");

#ifndef NO_INTERRUPTS
    rt_set_timer(0, 50);
    RT_WRITE_CSR(mie, 0x80);
    __asm__ volatile("csrsi mstatus, 8");
    while (ticks < 5) {
        __asm__ volatile("wfi");
    }
    print("ticks\n");
    __asm__ volatile("csrci mstatus, 8");
#endif
    return exceptions == 11 + 2 + 2 ? 0 : 1;
}

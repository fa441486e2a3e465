/* For RV64: supervisor mode stores through a second mapping of RAM, and then removes that. */
#include "rt.h"

#define GIGAPAGE (1UL << 30)
#define RAM_ENTRY (0x80000000UL >> 2 | 0xcf)

__attribute__((aligned(4096))) unsigned long table[512];
int cell;
volatile int *alias;

void unmapped(void)
{
    table[0] = RAM_ENTRY & 0x3ff;
    __asm__ volatile("sfence.vma");
    rt_exit(0);
}

void supervisor(void)
{
    alias = (int *)((char *)&cell - GIGAPAGE);
    *alias = 42;
    table[1] = 0;
    __asm__ volatile("sfence.vma");
    unmapped();
}

int main(void)
{
    table[1] = table[2] = RAM_ENTRY;
    RT_WRITE_CSR(pmpaddr0, ~0UL >> 10);
    RT_WRITE_CSR(pmpcfg0, 0xfUL);
    RT_WRITE_CSR(satp, 8UL << 60 | (unsigned long)table >> 12);
    RT_WRITE_CSR(mstatus, RT_READ_CSR(mstatus) | 1 << 11);
    RT_WRITE_CSR(mepc, supervisor);
    __asm__ volatile("mret");
    return 1;
}

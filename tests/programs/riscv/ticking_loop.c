/* Each hart passes the label `counted` 20000 times, under timer interrupts. */
#include "rt.h"

static volatile int finished;

__attribute__((interrupt, aligned(4))) static void tick(void)
{
    rt_set_timer(RT_READ_CSR(mhartid), 5000);
}

__attribute__((noinline)) void hart_main(unsigned long hart)
{
    RT_WRITE_CSR(mtvec, tick);
    rt_set_timer(hart, 0);
    RT_WRITE_CSR(mie, 0x80);
    RT_WRITE_CSR(mstatus, 8);
    int left = 20000;
    __asm__ volatile(".globl counted\ncounted: addi %0, %0, -1\nbnez %0, counted" : "+r"(left));
    RT_WRITE_CSR(mie, 0);
    __atomic_fetch_add(&finished, 1, __ATOMIC_SEQ_CST);
}

int main(void)
{
    hart_main(0);
    while (finished < HARTS) {
    }
    return 0;
}

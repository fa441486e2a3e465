/* Each hart adds up numbers while timer interrupts come. */
#include "rt.h"

static volatile int ticks[2], done;
static volatile unsigned totals[2];

__attribute__((interrupt, aligned(4))) static void on_timer(void)
{
    unsigned long hart = RT_READ_CSR(mhartid);
    rt_set_timer(hart, ++ticks[hart] < 20 ? 2000 : 1000000000);
}

static void work(unsigned long hart)
{
    RT_WRITE_CSR(mtvec, on_timer);
    rt_set_timer(hart, 1000);
    RT_WRITE_CSR(mie, 0x80);
    RT_WRITE_CSR(mstatus, 8);
    for (unsigned i = 0; i < 5000 || ticks[hart] < 3; i++) {
        totals[hart] += i;
    }
    RT_WRITE_CSR(mie, 0);
}

void hart_main(unsigned long hart)
{
    work(hart);
    done = 1;
}

int main(void)
{
    work(0);
    while (HARTS > 1 && !done) {
    }
    return 0;
}

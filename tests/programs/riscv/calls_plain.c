/* One thread. On bare metal, a second hart does the same work if HARTS is 2. */
#include "diary.h"

static struct diary diaries[2] = {{.seed = 1}, {.seed = 2}};
static volatile int is_done;

#if HARTS == 2
void hart_main(unsigned long hart)
{
    work(&diaries[1], 0);
    work(&diaries[1], 0);
    __sync_synchronize();
    is_done = 1;
}
#endif

int main(void)
{
    work(&diaries[0], 0);
    work(&diaries[0], 0);
#if HARTS == 2
    while (!is_done) {
        rt_set_timer(0, 10000); /* it ends the wait, but interrupts are off */
        RT_WRITE_CSR(mie, 0x80UL);
        __asm__ volatile("wfi");
    }
    __sync_synchronize();
#endif
    print_diary('A', &diaries[0]);
    print_diary('B', &diaries[1]);
    return 0;
}

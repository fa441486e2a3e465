/* Changes its own code: one instruction of `patched`, and all of `overlaid`. */
#include <stdint.h>

#ifndef WORK
#define WORK original_work
#endif

volatile int counter;

__attribute__((noipa)) int patched(int x)
{
    __asm__ volatile(".globl site\nsite: nop");
    return x + counter;
}

__attribute__((noipa)) int overlaid(int x)
{
    return (x * 3 + counter) ^ (x >> 2);
}

__attribute__((noipa)) void WORK(void)
{
    counter += STEP;
}

int main(void)
{
    WORK();
#ifdef REWRITES
    extern volatile uint32_t site[];
    volatile uint32_t *code = (volatile uint32_t *)(uintptr_t)overlaid;
    patched(1);
    site[0] = 0x00150513; /* addi a0, a0, 1 */
    code[0] = 0x00700513; /* li a0, 7 */
    code[1] = 0x00250513; /* addi a0, a0, 2 */
    code[2] = 0x00008067; /* ret */
#if REWRITES > 1
    __asm__ volatile("fence.i");
#endif
#endif
    patched(1);
    overlaid(1);
    WORK();
    return 0;
}

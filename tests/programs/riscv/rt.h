/* What start.S and QEMU give a test program. Nothing here makes a call but rt_exit. */
#pragma once

#define RT_INLINE static inline __attribute__((always_inline))

void rt_exit(int status) __attribute__((noreturn));
void hart_main(unsigned long hart);

RT_INLINE void rt_putchar(char character)
{
#ifdef BARE
    *(volatile char *)0x10000000 = character;
#else
    register long a0 __asm__("a0") = 1;
    register char *a1 __asm__("a1") = &character;
    register long a2 __asm__("a2") = 1;
    register long a7 __asm__("a7") = 64;
    __asm__ volatile("ecall" : "+r"(a0) : "r"(a1), "r"(a2), "r"(a7) : "memory");
#endif
}

RT_INLINE void rt_print(const char *text)
{
    while (*text) {
        rt_putchar(*text++);
    }
}

#define RT_READ_CSR(name)                                                                          \
    ({                                                                                             \
        unsigned long value_;                                                                      \
        __asm__ volatile("csrr %0, " #name : "=r"(value_));                                        \
        value_;                                                                                    \
    })
#define RT_WRITE_CSR(name, value) __asm__ volatile("csrw " #name ", %0" : : "r"(value) : "memory")

/* Asks for a timer interrupt after this many ticks, of which a second has ten million. */
RT_INLINE void rt_set_timer(unsigned long hart, unsigned ticks)
{
    volatile unsigned *compare = (volatile unsigned *)(0x2004000 + 8 * hart);
    compare[1] = ~0U;
    compare[0] = *(volatile unsigned *)0x200bff8 + ticks;
    compare[1] = 0;
}

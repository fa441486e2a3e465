/* Built three times, as NAME, at one address. It yields three times, and then execs or exits. */
#define JOIN(a, b) a##b
#define WORK(name) JOIN(name, _work)

enum {
    YIELD,
    FINISH
};

__attribute__((noipa)) void system_call(long number)
{
    register long a0 __asm__("a0") = number;
    __asm__ volatile("ecall" : "+r"(a0) : : "memory", "a1", "a2", "a3", "a4", "a5", "a6", "a7");
}

__attribute__((noipa)) void WORK(NAME)(void)
{
    __asm__ volatile("li t0, %0" : : "i"(VALUE) : "t0");
    system_call(YIELD);
}

__attribute__((section(".text.start"))) void _start(void)
{
    __asm__ volatile("li t0, %0" : : "i"(VALUE) : "t0");
    for (int i = 0; i < 3; i++) {
        WORK(NAME)();
    }
    system_call(FINISH);
}

/* For QEMU's mps2-an385: a bus fault, whose handler prints the saved registers as Zephyr does. */
#define KEEP __attribute__((noinline, noipa))
#define UART ((volatile unsigned *)0x40004000)
#define RESET_CONTROL ((volatile unsigned *)0xe000ed0c)

enum {
    SAVED_LR = 5,
    SAVED_PC = 6
};

volatile int sink;

static void put(const char *text)
{
    while (*text) {
        UART[0] = *text++;
    }
}

static void put_word(const char *label, unsigned value)
{
    put(label);
    for (int shift = 28; shift >= 0; shift -= 4) {
        UART[0] = "0123456789abcdef"[value >> shift & 15];
    }
    put("\n");
}

KEEP void prepare(void)
{
    sink = 1;
}

KEEP void poke(volatile unsigned *place)
{
#ifdef CALLS_FIRST
    prepare();
#endif
    *place = 7; // @poke
}

KEEP void relay(void)
{
    poke((unsigned *)0xfffffff0); // @relay
    sink = 3;
}

void report(unsigned *saved)
{
    put("E: ***** BUS FAULT *****\n");
    put_word("E: r3/a4:  0x00000007 r12/ip:  0x00000000 r14/lr:  0x", saved[SAVED_LR]);
    put_word("E: Faulting instruction address (r15/pc): 0x", saved[SAVED_PC]);
    put("E: >>> ZEPHYR FATAL ERROR 0: CPU exception on CPU 0\n");
    *RESET_CONTROL = 0x05fa0004;
    for (;;) {
    }
}

__attribute__((naked)) void fault(void)
{
    __asm__("mov r0, sp\n b report");
}

void reset(void)
{
    UART[2] = 1;
    relay();
}

__attribute__((section(".vectors"), used)) void *const vectors[] = {(void *)0x20008000, reset,
                                                                    fault, fault};

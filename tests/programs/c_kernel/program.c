/* A program in C for either kernel. It makes a few system calls, and exits. */
enum {
    EXIT,
    PRINT
};

static void system_call(long number, const char *bytes, long length)
{
    register const char *a0 __asm__("a0") = bytes;
    register long a1 __asm__("a1") = length;
    register long a7 __asm__("a7") = number;
    __asm__ volatile("ecall" : "+r"(a0) : "r"(a1), "r"(a7) : "memory");
}

int twice(int n)
{
    return 2 * n;
}

void _start(int (*in_library)(int))
{
    char line[] = "c: 0\n";
    for (int i = 0; i < 3; i++) {
        line[3] = (char)('0' + twice(i));
        system_call(PRINT, line, sizeof line - 1);
    }
    if (in_library) {
        in_library(1);
    }
    system_call(EXIT, 0, 0);
}

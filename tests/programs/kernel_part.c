/* Stands in for a kernel's or a module's code. -DPREFIX names the functions. */
#define JOIN(a, b) a##b
#define NAMED(prefix, name) JOIN(prefix, name)

int NAMED(PREFIX, _count) = 1;

static inline __attribute__((always_inline)) int scale(volatile int *value)
{
    return *value * 5;
}

int NAMED(PREFIX, _read)(volatile int *value)
{
#ifdef OTHER_BUILD
    __asm__ volatile(".skip 64");
#endif
    return scale(value) + scale(value + 1);
}

int NAMED(PREFIX, _write)(volatile int *value)
{
    return *value = scale(value + 2);
}

__attribute__((section(".init.text"))) int NAMED(PREFIX, _init)(volatile int *value)
{
    return scale(value) - 1;
}

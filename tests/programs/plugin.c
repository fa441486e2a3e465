/* A library whose function is named by -DNAME, so that two builds have one layout. */
static inline __attribute__((always_inline)) int triple(volatile int *value)
{
    return *value * 3;
}

int NAME(volatile int *value)
{
    return triple(value) + triple(value + 1);
}

__attribute__((section(".far"))) int far_function(int value)
{
    return value + 7;
}

/* cmocka, and seeded random numbers. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

/* xorshift64*: the same numbers on every run and machine. */
static inline uint64_t random_bits(void)
{
    static uint64_t state = 1;
    state ^= state >> 12;
    state ^= state << 25;
    state ^= state >> 27;
    return state * 0x2545f4914f6cdd1dULL;
}

static inline uint32_t random_below(uint64_t limit)
{
    return (uint32_t)((random_bits() >> 8) % limit);
}

/* A number of any magnitude, and not nearly always a huge one. */
static inline uint64_t random_magnitude(void)
{
    return random_bits() >> random_below(64);
}

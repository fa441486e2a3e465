/* Loads and stores of each width at each offset, with multiplying, dividing and a counter. */
#include "rt.h"

static volatile union {
    signed char bytes[64];
    unsigned short halves[32];
    unsigned words[16];
} cells;

int main(void)
{
    unsigned state = 1;
    for (int i = 0; i < 600; i++) {
        state = state * 1103515245 + 12345;
        cells.bytes[state >> 8 & 63] += (signed char)(state >> 16);
        cells.halves[state >> 14 & 31] ^= (unsigned short)(state / (i + 1));
        cells.words[state >> 19 & 15] -= (unsigned)((int)state >> (i & 31)) % 1000;
        state += (unsigned)cells.bytes[i & 63];
    }
    rt_print(RT_READ_CSR(cycle) > 600 ? "ok\n" : "the counter is wrong\n");
    return 0;
}

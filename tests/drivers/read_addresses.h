/* Standard input as addresses, one a line, for the programs that drive the library. */
#pragma once

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#define MAX_ADDRESSES 1000000

static uint64_t addresses[MAX_ADDRESSES];

static inline size_t read_addresses(void)
{
    char line[64];
    size_t count = 0;
    while (count < MAX_ADDRESSES && fgets(line, sizeof line, stdin)) {
        addresses[count++] = strtoull(line, NULL, 16);
    }
    return count;
}

/* Times as nanoseconds. */
#pragma once

#include <time.h>

#include "base/macros.h"

#define ST_NS_PER_SECOND ((uint64_t)1000000000)
#define ST_NS_PER_MS ((uint64_t)1000000)

ST_INLINE uint64_t st_nanoseconds(struct timespec time)
{
    return (uint64_t)time.tv_sec * ST_NS_PER_SECOND + (uint64_t)time.tv_nsec;
}

ST_INLINE uint64_t st_clock_ns(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return st_nanoseconds(now);
}

/* The length of a RISC-V instruction. */
#pragma once

#include "base/macros.h"

ST_INLINE unsigned st_rv_size(uint32_t bits)
{
    return (bits & 3) == 3 ? 4 : 2;
}

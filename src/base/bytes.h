/* Unaligned loads and stores in a stated byte order. The caller checks the bounds. */
#pragma once

#include <endian.h>
#include <string.h>

#include "base/macros.h"

ST_INLINE uint16_t st_load16(const void *from, bool big_endian)
{
    uint16_t value;
    memcpy(&value, from, sizeof value);
    return ST_UNLIKELY(big_endian) ? be16toh(value) : le16toh(value);
}

ST_INLINE uint32_t st_load32(const void *from, bool big_endian)
{
    uint32_t value;
    memcpy(&value, from, sizeof value);
    return ST_UNLIKELY(big_endian) ? be32toh(value) : le32toh(value);
}

ST_INLINE uint64_t st_load64(const void *from, bool big_endian)
{
    uint64_t value;
    memcpy(&value, from, sizeof value);
    return ST_UNLIKELY(big_endian) ? be64toh(value) : le64toh(value);
}

/* Loads an integer of 1 to 8 bytes. Eight bytes must be readable: see ST_SLACK. */
ST_INLINE uint64_t st_load_sized(const void *from, unsigned size, bool big_endian)
{
    unsigned unused_bits = (64 - 8 * size) % 64;
    if (ST_UNLIKELY(big_endian)) {
        return st_load64(from, true) >> unused_bits;
    }
    return st_load64(from, false) & (UINT64_MAX >> unused_bits);
}

ST_INLINE void st_store64_le(void *to, uint64_t value)
{
    value = htole64(value);
    memcpy(to, &value, sizeof value);
}

/* Stores the low `size` bytes of value, and touches no others. */
ST_INLINE void st_store_sized(uint8_t *to, unsigned size, uint64_t value, bool big_endian)
{
    for (unsigned i = 0; i < size; i++) {
        to[big_endian ? size - 1 - i : i] = (uint8_t)(value >> (8 * i));
    }
}

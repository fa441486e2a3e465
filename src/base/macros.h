/* Small macros that every layer uses. */
#pragma once

#include <assert.h>

#define ST_LIKELY(condition) __builtin_expect(!!(condition), 1)
#define ST_UNLIKELY(condition) __builtin_expect(!!(condition), 0)

#define ST_INLINE static inline __attribute__((always_inline, unused))
#define ST_NOINLINE __attribute__((noinline))
#define ST_COLD __attribute__((cold, noinline))
#define ST_PRINTF(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

/* On a local variable: function(&variable) runs however its block is left. */
#define ST_CLEANUP(function) __attribute__((cleanup(function)))

#define ST_COUNT(array) (sizeof(array) / sizeof((array)[0]))

#define ST_KIB ((size_t)1 << 10)
#define ST_MIB ((size_t)1 << 20)
#define ST_CACHE_LINE 64

/*
 * Every buffer of input and every arena block is followed by this many readable bytes, so that a
 * hot loop may load a whole word or vector that begins inside it.
 */
#define ST_SLACK 64

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

ST_INLINE uint64_t st_min(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

ST_INLINE uint64_t st_max(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

/* Negative, zero or positive, as qsort wants it. */
#define st_compare(a, b) (((a) > (b)) - ((a) < (b)))

/* Rounds up to a multiple of alignment, which is a power of two. */
ST_INLINE uint64_t st_align_up(uint64_t value, uint64_t alignment)
{
    return (value + alignment - 1) & ~(alignment - 1);
}

/* The number of bits that value needs: 0 for 0. */
ST_INLINE unsigned st_bit_width(uint64_t value)
{
    return value ? 64 - (unsigned)__builtin_clzll(value) : 0;
}

/* Whether [offset, offset + length) lies within size bytes. It cannot overflow. */
ST_INLINE bool st_fits(uint64_t offset, uint64_t length, uint64_t size)
{
    return offset <= size && length <= size - offset;
}

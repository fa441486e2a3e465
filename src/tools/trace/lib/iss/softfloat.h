/*
 * IEEE 754 arithmetic in integers, as RISC-V has it: tininess is detected after rounding, and every
 * NaN that comes out is the canonical one. A number is its bits, without a NaN box. Any thread.
 */
#pragma once

#include "base/macros.h"

enum st_rounding {
    ST_ROUND_NEAREST_EVEN,
    ST_ROUND_TO_ZERO,
    ST_ROUND_DOWN,
    ST_ROUND_UP,
    ST_ROUND_NEAREST_AWAY,
};

/* The bits of fflags. */
enum {
    ST_FLOAT_INEXACT = 1 << 0,
    ST_FLOAT_UNDERFLOW = 1 << 1,
    ST_FLOAT_OVERFLOW = 1 << 2,
    ST_FLOAT_DIVIDE_BY_ZERO = 1 << 3,
    ST_FLOAT_INVALID = 1 << 4,
};

struct st_float_env {
    bool is_double;
    enum st_rounding rounding;
    unsigned flags; /* each operation adds to them */
};

enum st_float_order {
    ST_FLOAT_LESS,
    ST_FLOAT_EQUAL,
    ST_FLOAT_GREATER,
    ST_FLOAT_UNORDERED,
};

ST_INLINE uint64_t st_float_sign(const struct st_float_env *env)
{
    return (uint64_t)1 << (env->is_double ? 63 : 31);
}

uint64_t st_float_nan(const struct st_float_env *env);

uint64_t st_float_add(struct st_float_env *env, uint64_t a, uint64_t b);
uint64_t st_float_multiply(struct st_float_env *env, uint64_t a, uint64_t b);
uint64_t st_float_divide(struct st_float_env *env, uint64_t a, uint64_t b);
uint64_t st_float_sqrt(struct st_float_env *env, uint64_t a);

/* a * b + c, rounded once. */
uint64_t st_float_fused(struct st_float_env *env, uint64_t a, uint64_t b, uint64_t c);

/* From the other precision. */
uint64_t st_float_convert(struct st_float_env *env, uint64_t a);

/* To an integer of `width` bits, which saturates; and from one of 64. */
uint64_t st_float_to_integer(struct st_float_env *env, uint64_t a, unsigned width, bool is_signed);
uint64_t st_float_from_integer(struct st_float_env *env, uint64_t integer, bool is_signed);

/* A quiet comparison is invalid only for a signalling NaN; any other, for each NaN. */
enum st_float_order st_float_compare(struct st_float_env *env, uint64_t a, uint64_t b,
                                     bool is_quiet);

/* fmin, fmax and fclass. */
uint64_t st_float_extreme(struct st_float_env *env, uint64_t a, uint64_t b, bool wants_greater);
unsigned st_float_class(const struct st_float_env *env, uint64_t a);

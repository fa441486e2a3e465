#include "tools/trace/lib/iss/softfloat.h"

typedef unsigned __int128 wide;

/* Where operands are aligned: it leaves room for a carry above, and for a whole product below. */
#define WORKING_BITS 126

enum float_kind {
    ZERO,
    FINITE,
    INFINITE,
    QUIET_NAN,
    SIGNALLING_NAN,
};

/* A finite one is significand * 2^exponent. Bits that were cut off leave a 1 in the lowest. */
struct unpacked_float {
    wide significand;
    int exponent;
    bool is_negative;
    enum float_kind kind;
};

static int fraction_bits(const struct st_float_env *env)
{
    return env->is_double ? 52 : 23;
}

static int bias(const struct st_float_env *env)
{
    return env->is_double ? 1023 : 127;
}

static uint64_t infinity(const struct st_float_env *env)
{
    return (uint64_t)(2 * bias(env) + 1) << fraction_bits(env);
}

uint64_t st_float_nan(const struct st_float_env *env)
{
    return infinity(env) | (uint64_t)1 << (fraction_bits(env) - 1);
}

static uint64_t invalid(struct st_float_env *env)
{
    env->flags |= ST_FLOAT_INVALID;
    return st_float_nan(env);
}

static uint64_t with_sign(const struct st_float_env *env, bool is_negative, uint64_t magnitude)
{
    return is_negative ? magnitude | st_float_sign(env) : magnitude;
}

static bool is_nan(struct unpacked_float number)
{
    return number.kind >= QUIET_NAN;
}

static int width_of(wide value)
{
    uint64_t high = (uint64_t)(value >> 64);
    return (int)(high ? 64 + st_bit_width(high) : st_bit_width((uint64_t)value));
}

/* A shift to the right that keeps, in the lowest bit, whether a 1 was lost. */
static wide shift_sticky(wide value, int count)
{
    if (count >= 128) {
        return value != 0;
    }
    return value >> count | (value >> count << count != value);
}

/* Gives a finite number's significand just this many bits. */
static struct unpacked_float normalize(struct unpacked_float number, int width)
{
    int excess = width_of(number.significand) - width;
    number.significand =
        excess > 0 ? shift_sticky(number.significand, excess) : number.significand << -excess;
    number.exponent += excess;
    return number;
}

static struct unpacked_float classify(const struct st_float_env *env, uint64_t bits)
{
    uint64_t hidden = (uint64_t)1 << fraction_bits(env);
    uint64_t magnitude = bits & (st_float_sign(env) - 1);
    int biased = (int)(magnitude >> fraction_bits(env));
    struct unpacked_float number = {
        .significand = (magnitude & (hidden - 1)) | (biased ? hidden : 0),
        .exponent = (biased ? biased : 1) - bias(env) - fraction_bits(env),
        .is_negative = bits & st_float_sign(env),
        .kind = magnitude ? FINITE : ZERO,
    };
    if (magnitude == infinity(env)) {
        number.kind = INFINITE;
    } else if (magnitude > infinity(env)) {
        number.kind = magnitude >= st_float_nan(env) ? QUIET_NAN : SIGNALLING_NAN;
    }
    return number;
}

/* As an operand, a signalling NaN is invalid. */
static struct unpacked_float unpack(struct st_float_env *env, uint64_t bits)
{
    struct unpacked_float number = classify(env, bits);
    env->flags |= number.kind == SIGNALLING_NAN ? ST_FLOAT_INVALID : 0;
    return number;
}

/* Rounds a magnitude that has 64 bits after the point to a whole one. */
static wide round_fixed(const struct st_float_env *env, bool is_negative, wide fixed)
{
    const uint64_t half = (uint64_t)1 << 63;
    uint64_t rest = (uint64_t)fixed;
    wide whole = fixed >> 64;
    switch (env->rounding) {
    case ST_ROUND_NEAREST_EVEN:
        return whole + (rest > half || (rest == half && (whole & 1)));
    case ST_ROUND_NEAREST_AWAY:
        return whole + (rest >= half);
    case ST_ROUND_DOWN:
        return whole + (rest && is_negative);
    case ST_ROUND_UP:
        return whole + (rest && !is_negative);
    default:
        return whole;
    }
}

static uint64_t overflow(struct st_float_env *env, bool is_negative)
{
    bool stays_finite = env->rounding == ST_ROUND_TO_ZERO ||
                        env->rounding == (is_negative ? ST_ROUND_UP : ST_ROUND_DOWN);
    env->flags |= ST_FLOAT_OVERFLOW | ST_FLOAT_INEXACT;
    return with_sign(env, is_negative, infinity(env) - stays_finite);
}

static uint64_t pack(struct st_float_env *env, struct unpacked_float number)
{
    if (is_nan(number)) {
        return st_float_nan(env);
    }
    if (number.kind != FINITE) {
        return with_sign(env, number.is_negative, number.kind == ZERO ? 0 : infinity(env));
    }

    int precision = fraction_bits(env) + 1;
    number = normalize(number, 64 + precision);
    int biased = number.exponent + 64 + fraction_bits(env) + bias(env);
    if (biased > 2 * bias(env)) {
        return overflow(env, number.is_negative);
    }

    wide fixed = number.significand;
    bool is_tiny = false;
    if (biased < 1) {
        is_tiny = biased < 0 || round_fixed(env, number.is_negative, fixed) >> precision == 0;
        fixed = shift_sticky(fixed, 1 - biased);
        biased = 1;
    }
    if ((uint64_t)fixed) {
        env->flags |= ST_FLOAT_INEXACT | (is_tiny ? ST_FLOAT_UNDERFLOW : 0);
    }

    /* The hidden bit, and a carry out of the rounding, add to the exponent. */
    uint64_t magnitude = ((uint64_t)(biased - 1) << fraction_bits(env)) +
                         (uint64_t)round_fixed(env, number.is_negative, fixed);
    return magnitude >= infinity(env) ? overflow(env, number.is_negative)
                                      : with_sign(env, number.is_negative, magnitude);
}

static uint64_t sum(struct st_float_env *env, struct unpacked_float a, struct unpacked_float b)
{
    bool subtracts = a.is_negative != b.is_negative;
    uint64_t exact_zero = with_sign(env, env->rounding == ST_ROUND_DOWN, 0);
    if (is_nan(a) || is_nan(b)) {
        return st_float_nan(env);
    }
    if (a.kind == b.kind && a.kind != FINITE && subtracts) {
        return a.kind == ZERO ? exact_zero : invalid(env);
    }
    if (a.kind != FINITE || b.kind != FINITE) {
        return pack(env, a.kind > b.kind ? a : b);
    }

    a = normalize(a, WORKING_BITS);
    b = normalize(b, WORKING_BITS);
    bool is_a_larger =
        a.exponent != b.exponent ? a.exponent > b.exponent : a.significand > b.significand;
    struct unpacked_float large = is_a_larger ? a : b;
    struct unpacked_float small = is_a_larger ? b : a;
    wide aligned = shift_sticky(small.significand, large.exponent - small.exponent);
    large.significand = subtracts ? large.significand - aligned : large.significand + aligned;
    return large.significand ? pack(env, large) : exact_zero;
}

/* Exact. */
static struct unpacked_float product(struct st_float_env *env, uint64_t left, uint64_t right)
{
    struct unpacked_float a = unpack(env, left);
    struct unpacked_float b = unpack(env, right);
    struct unpacked_float result = {
        .significand = a.significand * b.significand,
        .exponent = a.exponent + b.exponent,
        .is_negative = a.is_negative != b.is_negative,
        .kind = a.kind > b.kind ? a.kind : b.kind,
    };
    if ((a.kind == ZERO || b.kind == ZERO) && !is_nan(result)) {
        env->flags |= result.kind == INFINITE ? ST_FLOAT_INVALID : 0;
        result.kind = result.kind == INFINITE ? QUIET_NAN : ZERO;
    }
    return result;
}

uint64_t st_float_add(struct st_float_env *env, uint64_t a, uint64_t b)
{
    return sum(env, unpack(env, a), unpack(env, b));
}

uint64_t st_float_multiply(struct st_float_env *env, uint64_t a, uint64_t b)
{
    return pack(env, product(env, a, b));
}

uint64_t st_float_fused(struct st_float_env *env, uint64_t a, uint64_t b, uint64_t c)
{
    return sum(env, product(env, a, b), unpack(env, c));
}

uint64_t st_float_divide(struct st_float_env *env, uint64_t a, uint64_t b)
{
    struct unpacked_float top = unpack(env, a);
    struct unpacked_float bottom = unpack(env, b);
    struct unpacked_float result = {.is_negative = top.is_negative != bottom.is_negative};
    if (is_nan(top) || is_nan(bottom)) {
        return st_float_nan(env);
    }
    if (top.kind == bottom.kind && top.kind != FINITE) {
        return invalid(env);
    }
    if (top.kind != bottom.kind) {
        env->flags |= top.kind == FINITE && bottom.kind == ZERO ? ST_FLOAT_DIVIDE_BY_ZERO : 0;
        result.kind = top.kind > bottom.kind ? INFINITE : ZERO;
        return pack(env, result);
    }

    top = normalize(top, WORKING_BITS);
    wide quotient = top.significand / bottom.significand;
    result.significand = quotient | (quotient * bottom.significand != top.significand);
    result.exponent = top.exponent - bottom.exponent;
    result.kind = FINITE;
    return pack(env, result);
}

uint64_t st_float_sqrt(struct st_float_env *env, uint64_t a)
{
    struct unpacked_float number = unpack(env, a);
    if (number.is_negative && number.kind != ZERO && !is_nan(number)) {
        return invalid(env);
    }
    if (number.kind != FINITE) {
        return pack(env, number);
    }

    number = normalize(number, WORKING_BITS);
    if (number.exponent % 2) {
        number = normalize(number, WORKING_BITS - 1);
    }
    uint64_t root = 0;
    for (uint64_t bit = (uint64_t)1 << (WORKING_BITS / 2 - 1); bit; bit >>= 1) {
        root |= (wide)(root | bit) * (root | bit) <= number.significand ? bit : 0;
    }
    number.significand = root | ((wide)root * root != number.significand);
    number.exponent /= 2;
    return pack(env, number);
}

uint64_t st_float_convert(struct st_float_env *env, uint64_t a)
{
    struct st_float_env source = {.is_double = !env->is_double};
    struct unpacked_float number = unpack(&source, a);
    env->flags |= source.flags;
    return pack(env, number);
}

uint64_t st_float_to_integer(struct st_float_env *env, uint64_t a, unsigned width, bool is_signed)
{
    struct unpacked_float number = unpack(env, a);
    bool is_negative = number.is_negative && !is_nan(number);
    uint64_t largest = UINT64_MAX >> (64 - width + is_signed);
    uint64_t limit = !is_negative ? largest : is_signed ? largest + 1 : 0;

    bool fits = number.kind <= FINITE && width_of(number.significand) + number.exponent <= 64;
    int shift = number.exponent + 64;
    wide fixed = !fits       ? 0
                 : shift > 0 ? number.significand << shift
                             : shift_sticky(number.significand, -shift);
    wide magnitude = round_fixed(env, is_negative, fixed);
    if (!fits || magnitude > limit) {
        env->flags |= ST_FLOAT_INVALID;
        magnitude = limit;
    } else if ((uint64_t)fixed) {
        env->flags |= ST_FLOAT_INEXACT;
    }
    return (uint64_t)(is_negative ? 0 - magnitude : magnitude);
}

uint64_t st_float_from_integer(struct st_float_env *env, uint64_t integer, bool is_signed)
{
    bool is_negative = is_signed && (int64_t)integer < 0;
    return pack(env, (struct unpacked_float){
                         .significand = is_negative ? 0 - integer : integer,
                         .is_negative = is_negative,
                         .kind = integer ? FINITE : ZERO,
                     });
}

/* An integer that orders as the numbers do, with -0 just below +0. */
static int64_t rank(const struct st_float_env *env, uint64_t bits)
{
    int64_t magnitude = (int64_t)(bits & (st_float_sign(env) - 1));
    return bits & st_float_sign(env) ? -magnitude - 1 : magnitude;
}

enum st_float_order st_float_compare(struct st_float_env *env, uint64_t a, uint64_t b,
                                     bool is_quiet)
{
    struct unpacked_float left = unpack(env, a);
    struct unpacked_float right = unpack(env, b);
    if (is_nan(left) || is_nan(right)) {
        env->flags |= is_quiet ? 0 : ST_FLOAT_INVALID;
        return ST_FLOAT_UNORDERED;
    }
    if (a == b || (left.kind == ZERO && right.kind == ZERO)) {
        return ST_FLOAT_EQUAL;
    }
    return rank(env, a) < rank(env, b) ? ST_FLOAT_LESS : ST_FLOAT_GREATER;
}

uint64_t st_float_extreme(struct st_float_env *env, uint64_t a, uint64_t b, bool wants_greater)
{
    bool is_a_nan = is_nan(unpack(env, a));
    bool is_b_nan = is_nan(unpack(env, b));
    if (is_a_nan || is_b_nan) {
        return !is_a_nan ? a : !is_b_nan ? b : st_float_nan(env);
    }
    return (rank(env, a) > rank(env, b)) == wants_greater ? a : b;
}

unsigned st_float_class(const struct st_float_env *env, uint64_t a)
{
    /* The bits of the negative classes mirror those of the positive ones. */
    enum {
        PLUS_ZERO = 4,
        PLUS_SUBNORMAL,
        PLUS_NORMAL,
        PLUS_INFINITY,
        SIGNALLING,
        QUIET,
    };
    struct unpacked_float number = classify(env, a);
    if (is_nan(number)) {
        return 1U << (number.kind == QUIET_NAN ? QUIET : SIGNALLING);
    }
    unsigned finite = number.significand >> fraction_bits(env) ? PLUS_NORMAL : PLUS_SUBNORMAL;
    unsigned bit = number.kind == FINITE ? finite : number.kind == ZERO ? PLUS_ZERO : PLUS_INFINITY;
    return 1U << (number.is_negative ? PLUS_INFINITY - bit : bit);
}

/* The integer operations of M and the bit extensions. A word is sign-extended before and after. */
#include "tools/trace/lib/iss/internal.h"

static uint64_t low_part(uint64_t value, unsigned width)
{
    return value & UINT64_MAX >> (64 - width);
}

static uint64_t multiply_or_divide(enum st_operation operation, uint64_t a, uint64_t b,
                                   unsigned width)
{
    uint64_t unsigned_a = low_part(a, width);
    uint64_t unsigned_b = low_part(b, width);
    switch (operation) {
    case ST_OP_MULH:
        return (uint64_t)((__int128)(int64_t)a * (int64_t)b >> width);
    case ST_OP_MULHSU:
        return (uint64_t)((__int128)(int64_t)a * (__int128)unsigned_b >> width);
    case ST_OP_MULHU:
        return (uint64_t)((unsigned __int128)unsigned_a * unsigned_b >> width);
    case ST_OP_DIV:
        return !b ? UINT64_MAX : b == UINT64_MAX ? 0 - a : (uint64_t)((int64_t)a / (int64_t)b);
    case ST_OP_DIVU:
        return unsigned_b ? unsigned_a / unsigned_b : UINT64_MAX;
    case ST_OP_REM:
        return !b ? a : b == UINT64_MAX ? 0 : (uint64_t)((int64_t)a % (int64_t)b);
    default:
        return unsigned_b ? unsigned_a % unsigned_b : a;
    }
}

static unsigned __int128 carryless_product(uint64_t a, uint64_t b, unsigned width)
{
    unsigned __int128 product = 0;
    for (unsigned i = 0; i < width; i++) {
        product ^= b >> i & 1 ? (unsigned __int128)low_part(a, width) << i : 0;
    }
    return product;
}

static uint64_t rotate_right(uint64_t value, uint64_t count, unsigned width)
{
    value = low_part(value, width);
    return value >> count % width | value << (0 - count) % width;
}

static uint64_t or_combine_bytes(uint64_t value)
{
    uint64_t result = 0;
    for (uint64_t byte = UINT8_MAX; byte; byte <<= 8) {
        result |= value & byte ? byte : 0;
    }
    return result;
}

static uint64_t work_on_bits(enum st_operation operation, uint64_t a, uint64_t b, unsigned width)
{
    uint64_t bit = (uint64_t)1 << b % width;
    switch (operation) {
    case ST_OP_ROL:
        return rotate_right(a, 0 - b, width);
    case ST_OP_ROR:
        return rotate_right(a, b, width);
    case ST_OP_CLZ:
        return width - st_bit_width(low_part(a, width));
    case ST_OP_CTZ:
        return a ? (unsigned)__builtin_ctzll(a) : width;
    case ST_OP_CPOP:
        return (unsigned)__builtin_popcountll(low_part(a, width));
    case ST_OP_SEXT_B:
        return st_fill_sign(a, 64 - 8);
    case ST_OP_SEXT_H:
        return st_fill_sign(a, 64 - 16);
    case ST_OP_ZEXT_H:
        return (uint16_t)a;
    case ST_OP_ORC_B:
        return or_combine_bytes(a);
    case ST_OP_REV8:
        return __builtin_bswap64(a) >> (64 - width);
    case ST_OP_CLMUL:
        return (uint64_t)carryless_product(a, b, width);
    case ST_OP_CLMULH:
        return (uint64_t)(carryless_product(a, b, width) >> width);
    case ST_OP_CLMULR:
        return (uint64_t)(carryless_product(a, b, width) >> (width - 1));
    case ST_OP_BCLR:
        return a & ~bit;
    case ST_OP_BEXT:
        return (a & bit) != 0;
    case ST_OP_BINV:
        return a ^ bit;
    case ST_OP_BSET:
        return a | bit;
    case ST_OP_CZERO_EQZ:
        return b ? a : 0;
    case ST_OP_CZERO_NEZ:
        return b ? 0 : a;
    default:
        return b;
    }
}

uint64_t st_iss_compute_extended(const struct st_iss_op *op, enum st_operation operation,
                                 uint64_t a, uint64_t b)
{
    unsigned width = 64U - op->unused_bits;
    a = st_fill_sign(a, op->unused_bits);
    b = st_fill_sign(b, op->unused_bits);
    switch (operation) {
    case ST_OP_MULH ... ST_OP_REMU:
        return multiply_or_divide(operation, a, b, width);
    case ST_OP_SHADD:
        return (a << op->variant) + b;
    case ST_OP_SHADD_UW:
        return (low_part(a, 32) << op->variant) + b;
    case ST_OP_SLL_UW:
        return low_part(a, 32) << b;
    case ST_OP_ANDN:
        return a & ~b;
    case ST_OP_ORN:
        return a | ~b;
    case ST_OP_XNOR:
        return ~(a ^ b);
    case ST_OP_MIN:
        return (int64_t)a < (int64_t)b ? a : b;
    case ST_OP_MINU:
        return st_min(a, b);
    case ST_OP_MAX:
        return (int64_t)a > (int64_t)b ? a : b;
    case ST_OP_MAXU:
        return st_max(a, b);
    default:
        return work_on_bits(operation, a, b, width);
    }
}

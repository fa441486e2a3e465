/* Splitting an x86 instruction into its fields. */
#pragma once

#include "base/cursor.h"

#define ST_X86_LONGEST 15
#define ST_X86_NO_BASE 0xff

enum {
    ST_X86_REX_B = 1,
    ST_X86_REX_X = 2,
    ST_X86_REX_R = 4,
    ST_X86_REX_W = 8,
};

/* The bits of an opcode above its last byte. */
enum {
    ST_X86_TWO_BYTE = 0x100,
    ST_X86_MAP_38 = 0x200,
    ST_X86_MAP_3A = 0x300,
    ST_X86_VECTOR = 0x800, /* with VEX or EVEX */
};

/* Registers have the numbers of the encoding. */
struct st_x86_fields {
    uint8_t word_size; /* 8 in 64-bit code, else 4 */
    uint8_t size;
    bool is_short; /* 0x66 */
    bool has_f3;
    bool has_short_address;
    bool has_segment; /* fs or gs */
    uint8_t rex;
    unsigned opcode;
    uint8_t extension; /* ModRM's middle bits */
    uint8_t third;     /* the register in VEX or EVEX */
    bool is_memory;
    bool is_relative;
    bool has_index;
    uint8_t base; /* or the operand itself, if that is not in memory */
    uint8_t index;
    uint8_t scale; /* as a shift */
    int32_t displacement;
    int64_t immediate;
};

/* Reads one instruction of 32-bit or 64-bit code. False if it is none. */
bool st_x86_decode(struct st_cursor *in, uint8_t word_size, struct st_x86_fields *fields);

/* Of x86-64. */
ST_INLINE uint8_t st_x86_dwarf_number(unsigned encoded)
{
    static const uint8_t numbers[] = {0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15};
    return numbers[encoded];
}

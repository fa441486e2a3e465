/* The "C" and "Zcb" extensions: each instruction is a short way to write a 32-bit one. */
#include "arch/riscv/opcodes.h"

#include <string.h>

/* Where a register of the full form comes from. */
enum source {
    X0 = ST_RV_ZERO,
    RA = ST_RV_RA,
    SP = ST_RV_SP,
    AT7,  /* five bits from bit 7 */
    AT2,  /* five bits from bit 2 */
    LOW7, /* three bits from bit 7, counted from s0 */
    LOW2,
};

/* For instruction bits 12 down to 2, the bit of the immediate that each holds. */
struct immediate_layout {
    int8_t places[11];
    bool is_signed; /* bit 12 is the sign */
};

#define NO (-1)
static const struct immediate_layout small = {{5, NO, NO, NO, NO, NO, 4, 3, 2, 1, 0}, true};
static const struct immediate_layout shift = {{5, NO, NO, NO, NO, NO, 4, 3, 2, 1, 0}};
static const struct immediate_layout upper = {{17, NO, NO, NO, NO, NO, 16, 15, 14, 13, 12}, true};
static const struct immediate_layout from_sp = {{5, 4, 9, 8, 7, 6, 2, 3, NO, NO, NO}};
static const struct immediate_layout frame = {{9, NO, NO, NO, NO, NO, 4, 6, 8, 7, 5}, true};
static const struct immediate_layout byte = {{NO, NO, NO, NO, NO, NO, 0, 1, NO, NO, NO}};
static const struct immediate_layout half = {{NO, NO, NO, NO, NO, NO, NO, 1, NO, NO, NO}};
static const struct immediate_layout word = {{5, 4, 3, NO, NO, NO, 2, 6, NO, NO, NO}};
static const struct immediate_layout dword = {{5, 4, 3, NO, NO, NO, 7, 6, NO, NO, NO}};
static const struct immediate_layout word_pop = {{5, NO, NO, NO, NO, NO, 4, 3, 2, 7, 6}};
static const struct immediate_layout dword_pop = {{5, NO, NO, NO, NO, NO, 4, 3, 8, 7, 6}};
static const struct immediate_layout word_push = {{5, 4, 3, 2, 7, 6, NO, NO, NO, NO, NO}};
static const struct immediate_layout dword_push = {{5, 4, 3, 8, 7, 6, NO, NO, NO, NO, NO}};
static const struct immediate_layout jump = {{11, 4, 9, 8, 10, 6, 7, 3, 2, 1, 5}, true};
static const struct immediate_layout branch = {{8, 4, 3, NO, NO, NO, 7, 6, 2, 1, 5}, true};

struct compressed_form {
    const char *name; /* NULL for a reserved encoding */
    const char *operands;
    uint16_t match;
    uint16_t mask;
    uint8_t only_xlen;
    uint32_t full; /* without its registers and immediate */
    uint8_t rd;
    uint8_t rs1;
    uint8_t rs2;
    const struct immediate_layout *immediate;
};

#define RESERVED(match, mask, xlen)                                                                \
    {                                                                                              \
        NULL, "", match, mask, xlen                                                                \
    }

/* The first row that matches wins. */
static const struct compressed_form quadrant0[] = {
    {"c.unimp", "", 0x0000, 0xffff, 0, 0xc0001073},
    RESERVED(0x0000, 0xffe0, 0),
    {"c.addi4spn", "d, s, i", 0x0000, 0xe000, 0, 0x0013, LOW2, SP, X0, &from_sp},
    {"c.fld", "D, i(s)", 0x2000, 0xe000, 0, 0x3007, LOW2, LOW7, X0, &dword},
    {"c.lw", "d, i(s)", 0x4000, 0xe000, 0, 0x2003, LOW2, LOW7, X0, &word},
    {"c.flw", "D, i(s)", 0x6000, 0xe000, 32, 0x2007, LOW2, LOW7, X0, &word},
    {"c.ld", "d, i(s)", 0x6000, 0xe000, 64, 0x3003, LOW2, LOW7, X0, &dword},
    {"c.lbu", "d, i(s)", 0x8000, 0xfc00, 0, 0x4003, LOW2, LOW7, X0, &byte},
    {"c.lhu", "d, i(s)", 0x8400, 0xfc40, 0, 0x5003, LOW2, LOW7, X0, &half},
    {"c.lh", "d, i(s)", 0x8440, 0xfc40, 0, 0x1003, LOW2, LOW7, X0, &half},
    {"c.sb", "t, o(s)", 0x8800, 0xfc00, 0, 0x0023, X0, LOW7, LOW2, &byte},
    {"c.sh", "t, o(s)", 0x8c00, 0xfc40, 0, 0x1023, X0, LOW7, LOW2, &half},
    {"c.fsd", "T, o(s)", 0xa000, 0xe000, 0, 0x3027, X0, LOW7, LOW2, &dword},
    {"c.sw", "t, o(s)", 0xc000, 0xe000, 0, 0x2023, X0, LOW7, LOW2, &word},
    {"c.fsw", "T, o(s)", 0xe000, 0xe000, 32, 0x2027, X0, LOW7, LOW2, &word},
    {"c.sd", "t, o(s)", 0xe000, 0xe000, 64, 0x3023, X0, LOW7, LOW2, &dword},
    RESERVED(0, 0, 0),
};

static const struct compressed_form quadrant1[] = {
    {"c.nop", "", 0x0000, 0xfffc, 0, 0x0013},
    {"c.nop", "i", 0x0000, 0xef80, 0, 0x0013, X0, X0, X0, &small},
    {"c.addi", "d, i", 0x0000, 0xe000, 0, 0x0013, AT7, AT7, X0, &small},
    {"c.jal", "j", 0x2000, 0xe000, 32, 0x006f, RA, X0, X0, &jump},
    RESERVED(0x2000, 0xef80, 64),
    {"c.addiw", "d, i", 0x2000, 0xe000, 64, 0x001b, AT7, AT7, X0, &small},
    {"c.li", "d, i", 0x4000, 0xe000, 0, 0x0013, AT7, X0, X0, &small},
    RESERVED(0x6000, 0xf07c, 0),
    {"c.addi16sp", "d, i", 0x6100, 0xef80, 0, 0x0013, SP, SP, X0, &frame},
    {"c.lui", "d, u", 0x6000, 0xe000, 0, 0x0037, AT7, X0, X0, &upper},
    {"c.srli64", "d", 0x8000, 0xfc7c, 0, 0x00005013, LOW7, LOW7},
    {"c.srai64", "d", 0x8400, 0xfc7c, 0, 0x40005013, LOW7, LOW7},
    {"c.srli", "d, h", 0x8000, 0xec00, 0, 0x00005013, LOW7, LOW7, X0, &shift},
    {"c.srai", "d, h", 0x8400, 0xec00, 0, 0x40005013, LOW7, LOW7, X0, &shift},
    {"c.andi", "d, i", 0x8800, 0xec00, 0, 0x7013, LOW7, LOW7, X0, &small},
    {"c.sub", "d, t", 0x8c00, 0xfc60, 0, 0x40000033, LOW7, LOW7, LOW2},
    {"c.xor", "d, t", 0x8c20, 0xfc60, 0, 0x00004033, LOW7, LOW7, LOW2},
    {"c.or", "d, t", 0x8c40, 0xfc60, 0, 0x00006033, LOW7, LOW7, LOW2},
    {"c.and", "d, t", 0x8c60, 0xfc60, 0, 0x00007033, LOW7, LOW7, LOW2},
    {"c.subw", "d, t", 0x9c00, 0xfc60, 64, 0x4000003b, LOW7, LOW7, LOW2},
    {"c.addw", "d, t", 0x9c20, 0xfc60, 64, 0x0000003b, LOW7, LOW7, LOW2},
    {"c.mul", "d, t", 0x9c40, 0xfc60, 0, 0x02000033, LOW7, LOW7, LOW2},
    {"c.zext.b", "d", 0x9c60, 0xfc7c, 0, 0x0ff07013, LOW7, LOW7},
    {"c.sext.b", "d", 0x9c64, 0xfc7c, 0, 0x60401013, LOW7, LOW7},
    {"c.zext.h", "d", 0x9c68, 0xfc7c, 32, 0x08004033, LOW7, LOW7},
    {"c.zext.h", "d", 0x9c68, 0xfc7c, 64, 0x0800403b, LOW7, LOW7},
    {"c.sext.h", "d", 0x9c6c, 0xfc7c, 0, 0x60501013, LOW7, LOW7},
    {"c.zext.w", "d", 0x9c70, 0xfc7c, 64, 0x0800003b, LOW7, LOW7},
    {"c.not", "d", 0x9c74, 0xfc7c, 0, 0xfff04013, LOW7, LOW7},
    {"c.j", "j", 0xa000, 0xe000, 0, 0x006f, X0, X0, X0, &jump},
    {"c.beqz", "s, b", 0xc000, 0xe000, 0, 0x0063, X0, LOW7, X0, &branch},
    {"c.bnez", "s, b", 0xe000, 0xe000, 0, 0x1063, X0, LOW7, X0, &branch},
    RESERVED(0, 0, 0),
};

static const struct compressed_form quadrant2[] = {
    {"c.slli64", "d", 0x0000, 0xf07c, 0, 0x1013, AT7, AT7},
    {"c.slli", "d, h", 0x0000, 0xe000, 0, 0x1013, AT7, AT7, X0, &shift},
    {"c.fldsp", "D, i(s)", 0x2000, 0xe000, 0, 0x3007, AT7, SP, X0, &dword_pop},
    RESERVED(0x4000, 0xef80, 0),
    {"c.lwsp", "d, i(s)", 0x4000, 0xe000, 0, 0x2003, AT7, SP, X0, &word_pop},
    {"c.flwsp", "D, i(s)", 0x6000, 0xe000, 32, 0x2007, AT7, SP, X0, &word_pop},
    RESERVED(0x6000, 0xef80, 64),
    {"c.ldsp", "d, i(s)", 0x6000, 0xe000, 64, 0x3003, AT7, SP, X0, &dword_pop},
    RESERVED(0x8000, 0xfffc, 0),
    {"c.jr", "s", 0x8000, 0xf07c, 0, 0x0067, X0, AT7},
    {"c.mv", "d, t", 0x8000, 0xf000, 0, 0x0033, AT7, X0, AT2},
    {"c.ebreak", "", 0x9000, 0xfffc, 0, 0x00100073},
    {"c.jalr", "s", 0x9000, 0xf07c, 0, 0x0067, RA, AT7},
    {"c.add", "d, t", 0x9000, 0xf000, 0, 0x0033, AT7, AT7, AT2},
    {"c.fsdsp", "T, o(s)", 0xa000, 0xe000, 0, 0x3027, X0, SP, AT2, &dword_push},
    {"c.swsp", "t, o(s)", 0xc000, 0xe000, 0, 0x2023, X0, SP, AT2, &word_push},
    {"c.fswsp", "T, o(s)", 0xe000, 0xe000, 32, 0x2027, X0, SP, AT2, &word_push},
    {"c.sdsp", "t, o(s)", 0xe000, 0xe000, 64, 0x3023, X0, SP, AT2, &dword_push},
    RESERVED(0, 0, 0),
};

static uint32_t pick_register(uint32_t bits, enum source source)
{
    switch (source) {
    case AT7:
    case AT2:
        return st_rv_field(bits, source == AT7 ? 7 : 2, 5);
    case LOW7:
    case LOW2:
        return ST_RV_S0 + st_rv_field(bits, source == LOW7 ? 7 : 2, 3);
    default:
        return source;
    }
}

static uint32_t gather(uint32_t bits, const struct immediate_layout *layout)
{
    uint32_t value = 0;
    for (unsigned i = 0; i < ST_COUNT(layout->places); i++) {
        if (layout->places[i] != NO) {
            value |= st_rv_field(bits, 12 - i, 1) << layout->places[i];
        }
    }
    bool is_negative = layout->is_signed && st_rv_field(bits, 12, 1);
    return is_negative ? value | UINT32_MAX << layout->places[0] : value;
}

/* Puts an immediate where the operand with this letter has it. */
static uint32_t scatter(uint32_t value, char letter)
{
    uint32_t sign = value & 0x80000000U;
    switch (letter) {
    case 'o':
        return st_rv_field(value, 5, 7) << 25 | st_rv_field(value, 0, 5) << 7;
    case 'b':
        return sign | st_rv_field(value, 5, 6) << 25 | st_rv_field(value, 1, 4) << 8 |
               st_rv_field(value, 11, 1) << 7;
    case 'j':
        return sign | st_rv_field(value, 1, 10) << 21 | st_rv_field(value, 11, 1) << 20 |
               (value & 0xff000);
    case 'u':
        return value;
    default:
        return value << 20;
    }
}

struct st_rv_expansion st_rv_expand(uint32_t bits, unsigned xlen)
{
    static const struct compressed_form *const quadrants[] = {quadrant0, quadrant1, quadrant2};
    const struct compressed_form *row = quadrants[(bits & 3) % 3];
    while ((bits & row->mask) != row->match || (row->only_xlen && row->only_xlen != xlen)) {
        row++;
    }

    uint32_t full = row->full | pick_register(bits, row->rd) << 7 |
                    pick_register(bits, row->rs1) << 15 | pick_register(bits, row->rs2) << 20;
    if (row->immediate) {
        full |=
            scatter(gather(bits, row->immediate), row->operands[strcspn(row->operands, "obju")]);
    }
    return (struct st_rv_expansion){row->name, row->operands, full};
}

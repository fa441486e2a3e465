/* The RISC-V Instruction Set Manual's listings, with a table for each major opcode. */
#include "arch/riscv/opcodes.h"

#include <string.h>

#define FUNCT3 0x00007000U
#define RD 0x00000f80U
#define RS1 0x000f8000U
#define RS2 0x01f00000U
#define FUNCT7 0xfe000000U
#define FUNCT6 0xfc000000U
#define FUNCT5 0xf8000000U

/* Each of these gives a match and a mask. */
#define ANY 0, 0
#define EXACTLY(bits) (bits) & ~0x7fU, ~0x7fU
#define F3(f3) (f3) << 12, FUNCT3
#define F6(f6, f3) (f6##U) << 26 | (f3) << 12, FUNCT6 | FUNCT3
#define F7(f7, f3) (f7##U) << 25 | (f3) << 12, FUNCT7 | FUNCT3
#define F12(f12, f3) (f12##U) << 20 | (f3) << 12, FUNCT7 | RS2 | FUNCT3
#define NO_RD(f7, f3) (f7##U) << 25 | (f3) << 12, FUNCT7 | FUNCT3 | RD
#define CACHE_BLOCK(f12) (f12##U) << 20 | 2 << 12, FUNCT7 | RS2 | FUNCT3 | RD

#define LOADS(xlen, size) xlen, ST_RV_LOADS, size
#define STORES(xlen, size) xlen, ST_RV_STORES, size

typedef const struct st_rv_opcode table[];

static table load = {
    {"lw", "d, i(s)", F3(2), LOADS(0, 4)},   {"ld", "d, i(s)", F3(3), LOADS(64, 8)},
    {"lbu", "d, i(s)", F3(4), LOADS(0, 1)},  {"lb", "d, i(s)", F3(0), LOADS(0, 1)},
    {"lhu", "d, i(s)", F3(5), LOADS(0, 2)},  {"lh", "d, i(s)", F3(1), LOADS(0, 2)},
    {"lwu", "d, i(s)", F3(6), LOADS(64, 4)}, {0},
};

static table store = {
    {"sw", "t, o(s)", F3(2), STORES(0, 4)},
    {"sd", "t, o(s)", F3(3), STORES(64, 8)},
    {"sb", "t, o(s)", F3(0), STORES(0, 1)},
    {"sh", "t, o(s)", F3(1), STORES(0, 2)},
    {0},
};

static table load_fp = {
    {"flw", "D, i(s)", F3(2), LOADS(0, 4)},
    {"fld", "D, i(s)", F3(3), LOADS(0, 8)},
    {"flh", "D, i(s)", F3(1), LOADS(0, 2)},
    {0},
};

static table store_fp = {
    {"fsw", "T, o(s)", F3(2), STORES(0, 4)},
    {"fsd", "T, o(s)", F3(3), STORES(0, 8)},
    {"fsh", "T, o(s)", F3(1), STORES(0, 2)},
    {0},
};

static table misc_mem = {
    {"fence.tso", "", EXACTLY(0x8330000fU)},
    {"fence", "p, q", 0, 0xf0000000U | RS1 | FUNCT3 | RD},
    {"fence.i", "", EXACTLY(0x0000100fU)},
    {"cbo.inval", "(s)", CACHE_BLOCK(0)},
    {"cbo.clean", "(s)", CACHE_BLOCK(1)},
    {"cbo.flush", "(s)", CACHE_BLOCK(2)},
    {"cbo.zero", "(s)", CACHE_BLOCK(4), STORES(0, 0)}, /* each core has its own size of block */
    {0},
};

static table op_imm = {
    {"addi", "d, s, i", F3(0)},
    {"slti", "d, s, i", F3(2)},
    {"sltiu", "d, s, i", F3(3)},
    {"xori", "d, s, i", F3(4)},
    {"ori", "d, s, i", F3(6)},
    {"andi", "d, s, i", F3(7)},
    {"slli", "d, s, h", F6(0x00, 1)},
    {"srli", "d, s, h", F6(0x00, 5)},
    {"srai", "d, s, h", F6(0x10, 5)},
    {"rori", "d, s, h", F6(0x18, 5)},
    {"bclri", "d, s, h", F6(0x12, 1)},
    {"bexti", "d, s, h", F6(0x12, 5)},
    {"binvi", "d, s, h", F6(0x1a, 1)},
    {"bseti", "d, s, h", F6(0x0a, 1)},
    {"clz", "d, s", F12(0x600, 1)},
    {"ctz", "d, s", F12(0x601, 1)},
    {"cpop", "d, s", F12(0x602, 1)},
    {"sext.b", "d, s", F12(0x604, 1)},
    {"sext.h", "d, s", F12(0x605, 1)},
    {"orc.b", "d, s", F12(0x287, 5)},
    {"rev8", "d, s", F12(0x698, 5), 32},
    {"rev8", "d, s", F12(0x6b8, 5), 64},
    {0},
};

static table op_imm_32 = {
    {"addiw", "d, s, i", F3(0), 64},         {"slliw", "d, s, h", F7(0x00, 1), 64},
    {"srliw", "d, s, h", F7(0x00, 5), 64},   {"sraiw", "d, s, h", F7(0x20, 5), 64},
    {"slli.uw", "d, s, h", F6(0x02, 1), 64}, {"roriw", "d, s, h", F7(0x30, 5), 64},
    {"clzw", "d, s", F12(0x600, 1), 64},     {"ctzw", "d, s", F12(0x601, 1), 64},
    {"cpopw", "d, s", F12(0x602, 1), 64},    {0},
};

#define R3 "d, s, t"

static table op = {
    {"add", R3, F7(0x00, 0)},
    {"sub", R3, F7(0x20, 0)},
    {"sll", R3, F7(0x00, 1)},
    {"slt", R3, F7(0x00, 2)},
    {"sltu", R3, F7(0x00, 3)},
    {"xor", R3, F7(0x00, 4)},
    {"srl", R3, F7(0x00, 5)},
    {"sra", R3, F7(0x20, 5)},
    {"or", R3, F7(0x00, 6)},
    {"and", R3, F7(0x00, 7)},
    {"mul", R3, F7(0x01, 0)},
    {"mulh", R3, F7(0x01, 1)},
    {"mulhsu", R3, F7(0x01, 2)},
    {"mulhu", R3, F7(0x01, 3)},
    {"div", R3, F7(0x01, 4)},
    {"divu", R3, F7(0x01, 5)},
    {"rem", R3, F7(0x01, 6)},
    {"remu", R3, F7(0x01, 7)},
    {"sh1add", R3, F7(0x10, 2)},
    {"sh2add", R3, F7(0x10, 4)},
    {"sh3add", R3, F7(0x10, 6)},
    {"xnor", R3, F7(0x20, 4)},
    {"orn", R3, F7(0x20, 6)},
    {"andn", R3, F7(0x20, 7)},
    {"min", R3, F7(0x05, 4)},
    {"minu", R3, F7(0x05, 5)},
    {"max", R3, F7(0x05, 6)},
    {"maxu", R3, F7(0x05, 7)},
    {"rol", R3, F7(0x30, 1)},
    {"ror", R3, F7(0x30, 5)},
    {"clmul", R3, F7(0x05, 1)},
    {"clmulr", R3, F7(0x05, 2)},
    {"clmulh", R3, F7(0x05, 3)},
    {"bclr", R3, F7(0x24, 1)},
    {"bext", R3, F7(0x24, 5)},
    {"binv", R3, F7(0x34, 1)},
    {"bset", R3, F7(0x14, 1)},
    {"czero.eqz", R3, F7(0x07, 5)},
    {"czero.nez", R3, F7(0x07, 7)},
    {"zext.h", "d, s", F12(0x080, 4), 32},
    {0},
};

static table op_32 = {
    {"addw", R3, F7(0x00, 0), 64},         {"subw", R3, F7(0x20, 0), 64},
    {"sllw", R3, F7(0x00, 1), 64},         {"srlw", R3, F7(0x00, 5), 64},
    {"sraw", R3, F7(0x20, 5), 64},         {"mulw", R3, F7(0x01, 0), 64},
    {"divw", R3, F7(0x01, 4), 64},         {"divuw", R3, F7(0x01, 5), 64},
    {"remw", R3, F7(0x01, 6), 64},         {"remuw", R3, F7(0x01, 7), 64},
    {"add.uw", R3, F7(0x04, 0), 64},       {"sh1add.uw", R3, F7(0x10, 2), 64},
    {"sh2add.uw", R3, F7(0x10, 4), 64},    {"sh3add.uw", R3, F7(0x10, 6), 64},
    {"rolw", R3, F7(0x30, 1), 64},         {"rorw", R3, F7(0x30, 5), 64},
    {"zext.h", "d, s", F12(0x080, 4), 64}, {0},
};

/* The word and the doubleword form. The two ordering bits are free. */
#define ATOMIC(name, operands, f5, mask, kind)                                                     \
    {name ".w", operands, (f5##U) << 27 | 2 << 12, FUNCT5 | FUNCT3 | (mask), 0, kind, 4},          \
    {                                                                                              \
        name ".d", operands, (f5##U) << 27 | 3 << 12, FUNCT5 | FUNCT3 | (mask), 64, kind, 8        \
    }
#define AMO(name, f5) ATOMIC(name, "d, t, (s)", f5, 0, ST_RV_LOADS | ST_RV_STORES)

static table amo = {
    ATOMIC("lr", "d, (s)", 0x02, RS2, ST_RV_LOADS),
    ATOMIC("sc", "d, t, (s)", 0x03, 0, ST_RV_STORES),
    AMO("amoswap", 0x01),
    AMO("amoadd", 0x00),
    AMO("amoxor", 0x04),
    AMO("amoand", 0x0c),
    AMO("amoor", 0x08),
    AMO("amomin", 0x10),
    AMO("amomax", 0x14),
    AMO("amominu", 0x18),
    AMO("amomaxu", 0x1c),
    {0},
};

#define FUSED(name)                                                                                \
    {name ".s", "D, S, T, Rm", 0 << 25, 3 << 25}, {name ".d", "D, S, T, Rm", 1 << 25, 3 << 25},    \
        {name ".h", "D, S, T, Rm", 2 << 25, 3 << 25},                                              \
    {                                                                                              \
        0                                                                                          \
    }

static table madd = {FUSED("fmadd")};
static table msub = {FUSED("fmsub")};
static table nmsub = {FUSED("fnmsub")};
static table nmadd = {FUSED("fnmadd")};

/* Single, double and half precision, which differ in bits 25 and 26. */
#define EACH(name, operands, match, mask, xlen)                                                    \
    {name ".s", operands, match, mask, xlen},                                                      \
        {name ".d", operands, (match) | 1 << 25, mask, xlen},                                      \
    {                                                                                              \
        name ".h", operands, (match) | 2 << 25, mask, xlen                                         \
    }
#define ROUNDED(name, f7) EACH(name, "D, S, Tm", (f7##U) << 25, FUNCT7, 0)
#define CHOSEN(name, operands, f7, f3)                                                             \
    EACH(name, operands, (f7##U) << 25 | (f3) << 12, FUNCT7 | FUNCT3, 0)
#define UNARY(f12) (f12##U) << 20, FUNCT7 | RS2
#define TO_INTEGER(name, f12, xlen) EACH(name, "d, Sm", (f12##U) << 20, FUNCT7 | RS2, xlen)

static table op_fp = {
    ROUNDED("fadd", 0x00),
    ROUNDED("fsub", 0x04),
    ROUNDED("fmul", 0x08),
    ROUNDED("fdiv", 0x0c),
    EACH("fsqrt", "D, Sm", 0x580U << 20, FUNCT7 | RS2, 0),
    CHOSEN("fsgnj", "D, S, T", 0x10, 0),
    CHOSEN("fsgnjn", "D, S, T", 0x10, 1),
    CHOSEN("fsgnjx", "D, S, T", 0x10, 2),
    CHOSEN("fmin", "D, S, T", 0x14, 0),
    CHOSEN("fmax", "D, S, T", 0x14, 1),
    CHOSEN("fle", "d, S, T", 0x50, 0),
    CHOSEN("flt", "d, S, T", 0x50, 1),
    CHOSEN("feq", "d, S, T", 0x50, 2),
    TO_INTEGER("fcvt.w", 0xc00, 0),
    TO_INTEGER("fcvt.wu", 0xc01, 0),
    TO_INTEGER("fcvt.l", 0xc02, 64),
    TO_INTEGER("fcvt.lu", 0xc03, 64),
    {"fcvt.s.w", "D, sm", UNARY(0xd00)},
    {"fcvt.s.wu", "D, sm", UNARY(0xd01)},
    {"fcvt.s.l", "D, sm", UNARY(0xd02), 64},
    {"fcvt.s.lu", "D, sm", UNARY(0xd03), 64},
    {"fcvt.d.w", "D, sM", UNARY(0xd20)},
    {"fcvt.d.wu", "D, sM", UNARY(0xd21)},
    {"fcvt.d.l", "D, sm", UNARY(0xd22), 64},
    {"fcvt.d.lu", "D, sm", UNARY(0xd23), 64},
    {"fcvt.s.d", "D, Sm", UNARY(0x401)},
    {"fcvt.d.s", "D, SM", UNARY(0x420)},
    {"fmv.x.w", "d, S", F12(0xe00, 0)},
    {"fmv.x.d", "d, S", F12(0xe20, 0), 64},
    {"fmv.w.x", "D, s", F12(0xf00, 0)},
    {"fmv.d.x", "D, s", F12(0xf20, 0), 64},
    {"fclass.s", "d, S", F12(0xe00, 1)},
    {"fclass.d", "d, S", F12(0xe20, 1)},
    {"fcvt.h.w", "D, sm", UNARY(0xd40)},
    {"fcvt.h.wu", "D, sm", UNARY(0xd41)},
    {"fcvt.h.l", "D, sm", UNARY(0xd42), 64},
    {"fcvt.h.lu", "D, sm", UNARY(0xd43), 64},
    {"fcvt.h.s", "D, Sm", UNARY(0x440)},
    {"fcvt.h.d", "D, Sm", UNARY(0x441)},
    {"fcvt.s.h", "D, SM", UNARY(0x402)},
    {"fcvt.d.h", "D, SM", UNARY(0x422)},
    {"fmv.x.h", "d, S", F12(0xe40, 0)},
    {"fmv.h.x", "D, s", F12(0xf40, 0)},
    {"fclass.h", "d, S", F12(0xe40, 1)},
    {0},
};

static table branch = {
    {"beq", "s, t, b", F3(0), 0, ST_RV_BRANCH},
    {"bne", "s, t, b", F3(1), 0, ST_RV_BRANCH},
    {"blt", "s, t, b", F3(4), 0, ST_RV_BRANCH},
    {"bge", "s, t, b", F3(5), 0, ST_RV_BRANCH},
    {"bltu", "s, t, b", F3(6), 0, ST_RV_BRANCH},
    {"bgeu", "s, t, b", F3(7), 0, ST_RV_BRANCH},
    {0},
};

static table jal = {{"jal", "d, j", ANY, 0, ST_RV_JUMP}, {0}};
static table jalr = {{"jalr", "d, i(s)", F3(0), 0, ST_RV_JUMP_REGISTER}, {0}};
static table lui = {{"lui", "d, u", ANY}, {0}};
static table auipc = {{"auipc", "d, u", ANY}, {0}};

static table system_ = {
    {"ecall", "", EXACTLY(0x00000073U), 0, ST_RV_TRAP},
    {"ebreak", "", EXACTLY(0x00100073U), 0, ST_RV_TRAP},
    {"unimp", "", EXACTLY(0xc0001073U), 0, ST_RV_TRAP},
    {"csrrw", "d, c, s", F3(1)},
    {"csrrs", "d, c, s", F3(2)},
    {"csrrc", "d, c, s", F3(3)},
    {"csrrwi", "d, c, z", F3(5)},
    {"csrrsi", "d, c, z", F3(6)},
    {"csrrci", "d, c, z", F3(7)},
    {"sret", "", EXACTLY(0x10200073U), 0, ST_RV_TRAP_RETURN},
    {"mret", "", EXACTLY(0x30200073U), 0, ST_RV_TRAP_RETURN},
    {"dret", "", EXACTLY(0x7b200073U), 0, ST_RV_TRAP_RETURN},
    {"wfi", "", EXACTLY(0x10500073U)},
    {"sfence.vma", "s, t", NO_RD(0x09, 0)},
    {"sinval.vma", "s, t", NO_RD(0x0b, 0)},
    {"sfence.w.inval", "", EXACTLY(0x18000073U)},
    {"sfence.inval.ir", "", EXACTLY(0x18100073U)},
    {"hfence.vvma", "s, t", NO_RD(0x11, 0)},
    {"hfence.gvma", "s, t", NO_RD(0x31, 0)},
    {"hinval.vvma", "s, t", NO_RD(0x13, 0)},
    {"hinval.gvma", "s, t", NO_RD(0x33, 0)},
    {"hlv.b", "d, (s)", F12(0x600, 4), LOADS(0, 1)},
    {"hlv.bu", "d, (s)", F12(0x601, 4), LOADS(0, 1)},
    {"hlv.h", "d, (s)", F12(0x640, 4), LOADS(0, 2)},
    {"hlv.hu", "d, (s)", F12(0x641, 4), LOADS(0, 2)},
    {"hlvx.hu", "d, (s)", F12(0x643, 4), LOADS(0, 2)},
    {"hlv.w", "d, (s)", F12(0x680, 4), LOADS(0, 4)},
    {"hlv.wu", "d, (s)", F12(0x681, 4), LOADS(64, 4)},
    {"hlvx.wu", "d, (s)", F12(0x683, 4), LOADS(0, 4)},
    {"hlv.d", "d, (s)", F12(0x6c0, 4), LOADS(64, 8)},
    {"hsv.b", "t, (s)", NO_RD(0x31, 4), STORES(0, 1)},
    {"hsv.h", "t, (s)", NO_RD(0x33, 4), STORES(0, 2)},
    {"hsv.w", "t, (s)", NO_RD(0x35, 4), STORES(0, 4)},
    {"hsv.d", "t, (s)", NO_RD(0x37, 4), STORES(64, 8)},
    {0},
};

static const struct st_rv_opcode *const tables[1 << 7] = {
    [0x03] = load,      [0x07] = load_fp, [0x0f] = misc_mem, [0x13] = op_imm, [0x17] = auipc,
    [0x1b] = op_imm_32, [0x23] = store,   [0x27] = store_fp, [0x2f] = amo,    [0x33] = op,
    [0x37] = lui,       [0x3b] = op_32,   [0x43] = madd,     [0x47] = msub,   [0x4b] = nmsub,
    [0x4f] = nmadd,     [0x53] = op_fp,   [0x63] = branch,   [0x67] = jalr,   [0x6f] = jal,
    [0x73] = system_,
};

/* Shifts by 32 or more on RV32, and two of the rounding modes, are reserved. */
static bool has_reserved_operand(const struct st_rv_opcode *row, uint32_t bits, unsigned xlen)
{
    uint32_t mode = st_rv_field(bits, 12, 3);
    return (xlen == 32 && st_rv_field(bits, 25, 1) && strchr(row->operands, 'h')) ||
           ((mode == 5 || mode == 6) && strpbrk(row->operands, "mM"));
}

const struct st_rv_opcode *st_rv_find_opcode(uint32_t bits, unsigned xlen)
{
    for (const struct st_rv_opcode *row = tables[st_rv_major(bits)]; row && row->name; row++) {
        if ((bits & row->mask) == row->match && (!row->only_xlen || row->only_xlen == xlen)) {
            return has_reserved_operand(row, bits, xlen) ? NULL : row;
        }
    }
    return NULL;
}

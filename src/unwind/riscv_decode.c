/* The RISC-V Instruction Set Manual, volume 1: the base opcode map and the "C" extension. */
#include "unwind/riscv_decode.h"

#include "unwind/arch.h"

typedef struct st_rv_instruction instruction;

enum {
    LOAD = 0x03,
    LOAD_FP = 0x07,
    OP_IMM = 0x13,
    AUIPC = 0x17,
    OP_IMM_32 = 0x1b,
    STORE = 0x23,
    STORE_FP = 0x27,
    OP = 0x33,
    LUI = 0x37,
    FUSED_FIRST = 0x43,
    FUSED_LAST = 0x4f,
    OP_FP = 0x53,
    OP_V = 0x57,
    BRANCH = 0x63,
    JALR = 0x67,
    JAL = 0x6f,
    SYSTEM = 0x73, /* alone, it is ECALL */
};

/* Which bit of an immediate each bit of an instruction holds, from `top` down. -1 ends a list. */
static int64_t gather(uint32_t bits, unsigned top, const int8_t *places)
{
    uint64_t value = 0;
    for (; *places >= 0; places++, top--) {
        value |= (uint64_t)(bits >> top & 1) << *places;
    }
    return (int64_t)value;
}
#define GATHER(top, ...) gather(bits, top, (const int8_t[]){__VA_ARGS__, -1})
#define SIGNED(width, value) st_sign_extend((uint64_t)(value), width)

static uint32_t field(uint32_t bits, unsigned low, unsigned width)
{
    return bits >> low & ((1U << width) - 1);
}

static instruction writes(bool does, uint32_t rd)
{
    return (instruction){ST_RV_WRITE, does ? rd : ST_RV_ZERO};
}

static instruction decode_other(uint32_t bits, uint32_t opcode, uint32_t rd, uint32_t function)
{
    uint32_t group = field(bits, 27, 5);
    switch (opcode) {
    case LOAD_FP:
    case STORE_FP:
    case FUSED_FIRST ... FUSED_LAST:
        return writes(false, rd);
    case OP_FP: /* comparisons, conversions to integers, and moves */
        return writes(group == 0x14 || group == 0x18 || group == 0x1c, rd);
    case OP_V: /* vsetvl, and the moves to a scalar */
        return writes(function == 7 || (function == 2 && field(bits, 26, 6) == 0x10), rd);
    case SYSTEM:
        if (function == 0) {
            return bits == SYSTEM ? writes(true, ST_RV_A0) : (instruction){ST_RV_TRAP};
        }
        return writes(true, rd);
    default:
        return writes(true, rd);
    }
}

static instruction decode_full(uint32_t bits)
{
    uint32_t opcode = field(bits, 0, 7);
    uint32_t rd = field(bits, 7, 5);
    uint32_t function = field(bits, 12, 3);
    uint32_t rs1 = field(bits, 15, 5);
    uint32_t rs2 = field(bits, 20, 5);
    uint32_t high = field(bits, 25, 7);
    int64_t immediate = SIGNED(12, bits >> 20);
    switch (opcode) {
    case LUI:
    case AUIPC:
        return (instruction){opcode == LUI ? ST_RV_ADD : ST_RV_ADD_PC, rd,
                             .immediate = SIGNED(32, bits & 0xfffff000)};
    case OP_IMM:
    case OP_IMM_32: /* the constants that size a frame fit in 32 bits */
        return (instruction){function == 0 ? ST_RV_ADD : ST_RV_WRITE, rd, rs1, 0, immediate};
    case OP:
        return function == 0 && (high == 0 || high == 0x20)
                   ? (instruction){high ? ST_RV_SUBTRACT : ST_RV_ADD, rd, rs1, rs2}
                   : writes(true, rd);
    case LOAD:
        return (instruction){function == 3 ? ST_RV_LOAD : ST_RV_WRITE, rd, rs1, 0, immediate};
    case STORE:
        return (instruction){function == 3 ? ST_RV_STORE : ST_RV_WRITE, 0, rs1, rs2,
                             SIGNED(12, high << 5 | rd)};
    case BRANCH:
        immediate = GATHER(31, 12, 10, 9, 8, 7, 6, 5) | GATHER(11, 4, 3, 2, 1, 11);
        return (instruction){ST_RV_BRANCH, .immediate = SIGNED(13, immediate)};
    case JAL:
        immediate = GATHER(31, 20, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 11) | (bits & 0xff000);
        return (instruction){ST_RV_JUMP, rd, .immediate = SIGNED(21, immediate)};
    case JALR:
        return (instruction){ST_RV_JUMP_REGISTER, rd, rs1, 0, immediate};
    default:
        return decode_other(bits, opcode, rd, function);
    }
}

/* C.MV, C.ADD, C.JR, C.JALR and C.EBREAK */
static instruction decode_register_pair(bool is_second_form, uint32_t rd, uint32_t rs2)
{
    if (rs2 != 0) {
        return (instruction){ST_RV_ADD, rd, is_second_form ? rd : ST_RV_ZERO, rs2};
    }
    return (instruction){rd ? ST_RV_JUMP_REGISTER : ST_RV_TRAP,
                         is_second_form ? ST_RV_RA : ST_RV_ZERO, rd};
}

static instruction decode_compressed(uint32_t bits)
{
    uint32_t rd = field(bits, 7, 5);
    uint32_t rs2 = field(bits, 2, 5);
    int64_t small = SIGNED(6, field(bits, 12, 1) << 5 | rs2);
    switch (field(bits, 0, 2) << 3 | field(bits, 13, 3)) { /* in octal: quadrant, function */
    case 000:                                              /* C.ADDI4SPN */
        return (instruction){bits ? ST_RV_ADD : ST_RV_TRAP, ST_RV_S0 + rs2 % 8, ST_RV_SP, 0,
                             GATHER(12, 5, 4, 9, 8, 7, 6, 2, 3)};
    case 002 ... 004: /* loads, and the stores of Zcb */
        return writes(field(bits, 11, 5) != 0x11, ST_RV_S0 + rs2 % 8);
    case 010 ... 011: /* C.ADDI, C.ADDIW */
        return (instruction){ST_RV_ADD, rd, rd, 0, small};
    case 012: /* C.LI */
        return (instruction){ST_RV_ADD, rd, .immediate = small};
    case 013: /* C.ADDI16SP, C.LUI */
        return rd == ST_RV_SP ? (instruction){ST_RV_ADD, rd, rd, 0,
                                              SIGNED(10, GATHER(12, 9) | GATHER(6, 4, 6, 8, 7, 5))}
                              : (instruction){ST_RV_ADD, rd, .immediate = small * 4096};
    case 014: /* arithmetic */
        return writes(true, ST_RV_S0 + rd % 8);
    case 015: /* C.J */
        return (instruction){
            ST_RV_JUMP, .immediate = SIGNED(12, GATHER(12, 11, 4, 9, 8, 10, 6, 7, 3, 2, 1, 5))};
    case 016 ... 017: /* C.BEQZ, C.BNEZ */
        return (instruction){
            ST_RV_BRANCH, .immediate = SIGNED(9, GATHER(12, 8, 4, 3) | GATHER(6, 7, 6, 2, 1, 5))};
    case 020: /* C.SLLI */
    case 022: /* C.LWSP */
        return writes(true, rd);
    case 023: /* C.LDSP */
        return (instruction){ST_RV_LOAD, rd, ST_RV_SP, 0, GATHER(12, 5) | GATHER(6, 4, 3, 8, 7, 6)};
    case 024:
        return decode_register_pair(field(bits, 12, 1), rd, rs2);
    case 027: /* C.SDSP */
        return (instruction){ST_RV_STORE, 0, ST_RV_SP, rs2, GATHER(12, 5, 4, 3, 8, 7, 6)};
    default:
        return writes(false, rd);
    }
}

struct st_rv_instruction st_rv_decode(uint32_t bits)
{
    return st_rv_size(bits) == 4 ? decode_full(bits) : decode_compressed(bits & UINT16_MAX);
}

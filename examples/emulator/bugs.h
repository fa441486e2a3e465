/* Mistakes that people make in their first emulator. --bug NAME switches one on. */
#pragma once

#define BUGS(X)                                                                                    \
    X(SUB, "sub", "sub swaps its operands")                                                        \
    X(SLTIU, "sltiu", "sltiu does not sign-extend its immediate")                                  \
    X(SLL, "sll", "sll uses more than five bits of the amount")                                    \
    X(SRA, "sra", "sra and srai shift zeros in")                                                   \
    X(LB, "lb", "lb does not sign-extend")                                                         \
    X(LHU, "lhu", "lhu sign-extends")                                                              \
    X(SH, "sh", "sh writes four bytes")                                                            \
    X(STORE_OFFSET, "store-offset", "a store does not sign-extend its offset")                     \
    X(BGE, "bge", "bge is not taken for equal operands")                                           \
    X(BLTU, "bltu", "bltu compares with signs")                                                    \
    X(JALR_BIT, "jalr-bit", "jalr keeps the target's lowest bit")                                  \
    X(JALR_LINK, "jalr-link", "jalr writes rd before it reads rs1")                                \
    X(MULH, "mulh", "mulh multiplies without signs")                                               \
    X(DIV_ZERO, "div-zero", "division by zero gives 0")                                            \
    X(REM_OVERFLOW, "rem-overflow", "the remainder of INT_MIN by -1 is INT_MIN")                   \
    X(ZERO, "zero", "x0 keeps what arithmetic writes to it")

enum bug {
    NO_BUG,
#define X(id, name, description) BUG_##id,
    BUGS(X)
#undef X
};

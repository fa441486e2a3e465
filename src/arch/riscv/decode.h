/*
 * Decoding RV32 and RV64 instructions: G, C, Zba, Zbb, Zbc, Zbs, Zicond, Zcb, Zicbom, Zicboz,
 * Zfh, and privileged ones.
 * Safe from any thread. It takes some tens of nanoseconds, so decode a step once and keep that.
 */
#pragma once

#include "arch/riscv/size.h"

enum {
    ST_RV_ZERO,
    ST_RV_RA,
    ST_RV_SP,
    ST_RV_T0 = 5,
    ST_RV_S0 = 8,
    ST_RV_S1,
    ST_RV_A0,
    ST_RV_S2 = 18,
    ST_RV_S11 = 27,
    ST_RV_FIRST_FLOAT = 32, /* f0 to f31 follow x0 to x31 */
    ST_RV_REGISTERS = 64,
};

enum st_rv_flow {
    ST_RV_NEXT,          /* also for what we cannot decode */
    ST_RV_BRANCH,        /* perhaps to pc + immediate */
    ST_RV_JUMP,          /* to pc + immediate, linking rd */
    ST_RV_JUMP_REGISTER, /* to rs1 + immediate, linking rd */
    ST_RV_TRAP,          /* ecall, ebreak and unimp */
    ST_RV_TRAP_RETURN,   /* mret, sret and dret */
};

/* A compressed instruction has the fields of the one that it expands to. */
struct st_rv_instruction {
    const char *name;  /* "addi" for c.li too; NULL if the bits are none that we know */
    int64_t immediate; /* as the hardware uses it: lui's is shifted, a branch's is in bytes */
    uint32_t full;     /* the 32-bit form */
    uint16_t csr;      /* if has_csr */
    uint8_t size;      /* 2 or 4 */
    uint8_t flow;      /* an enum st_rv_flow */

    /* The register that it writes, and those that it reads. Each is 0 (x0) if there is none. */
    uint8_t rd;
    uint8_t rs1;
    uint8_t rs2;
    uint8_t rs3;

    /* Vector, quad-precision and the newer atomic instructions have these too, but no name. */
    uint8_t access_size; /* in bytes, at rs1 + immediate; of one element; 0 if bits do not tell */
    bool loads;          /* an atomic operation does both */
    bool stores;
    bool is_vector;
    bool has_csr;
};

/* `xlen` is 32 or 64. The upper half of compressed bits is ignored. */
struct st_rv_instruction st_rv_decode(uint32_t bits, unsigned xlen);

/* The bytes in each load, or each store, that a log lists for these bits; 0 if they do not tell. */
unsigned st_rv_access_size(uint32_t bits, unsigned xlen, bool is_store);

ST_INLINE bool st_rv_is_atomic(const struct st_rv_instruction *instruction)
{
    return (instruction->full & 0x7f) == 0x2f;
}

/* Cuts an address to the machine's width. */
ST_INLINE uint64_t st_rv_wrap(uint64_t value, unsigned xlen)
{
    return xlen == 32 ? (uint32_t)value : value;
}

/* Where a ST_RV_BRANCH or ST_RV_JUMP goes. */
ST_INLINE uint64_t st_rv_target(const struct st_rv_instruction *instruction, uint64_t pc,
                                unsigned xlen)
{
    return st_rv_wrap(pc + (uint64_t)instruction->immediate, xlen);
}

/* Whether the calling convention keeps return addresses in this register. */
ST_INLINE bool st_rv_is_link(unsigned reg)
{
    return reg == ST_RV_RA || reg == ST_RV_T0;
}

/* Whether a function that changes this register restores it: ra, and s0 to s11. */
ST_INLINE bool st_rv_is_saved(unsigned reg)
{
    return reg == ST_RV_RA || reg == ST_RV_S0 || reg == ST_RV_S1 ||
           (reg >= ST_RV_S2 && reg <= ST_RV_S11);
}

/* A quick test: true for all that is not ST_RV_NEXT, for CSR instructions, and for little else. */
ST_INLINE bool st_rv_may_leave(uint32_t bits, unsigned xlen)
{
    /* For each function and quadrant of the compressed forms: c.j, c.beqz and c.bnez; c.jal. */
    uint32_t jumps = 1U << 21 | 1U << 25 | 1U << 29 | (xlen == 32 ? 1U << 5 : 0);
    return ((bits & 0x63) == 0x63) | (jumps >> ((bits >> 11 & 28) | (bits & 3)) & 1) |
           ((bits & 0xe07f) == 0x8002) | (bits == 0);
}

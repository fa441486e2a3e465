/* An instruction in the form that the model runs. */
#pragma once

#include "arch/riscv/decode.h"
#include "base/map.h"

/* An immediate form, and a form on words, has the operation of its plain form. */
enum st_operation {
    ST_OP_ILLEGAL, /* on every core */
    ST_OP_UNKNOWN, /* to the model; a core may have it */

    ST_OP_BEQ,
    ST_OP_BNE,
    ST_OP_BLT,
    ST_OP_BGE,
    ST_OP_BLTU,
    ST_OP_BGEU,
    ST_OP_JAL,
    ST_OP_JALR,
    ST_OP_AUIPC,
    ST_OP_LOAD,
    ST_OP_LOAD_UNSIGNED,
    ST_OP_STORE,

    ST_OP_FENCE,
    ST_OP_FENCE_I,
    ST_OP_ECALL,
    ST_OP_EBREAK,
    ST_OP_MRET,
    ST_OP_SRET,
    ST_OP_WFI,
    ST_OP_SFENCE_VMA,
    ST_OP_SFENCE_INVAL,
    ST_OP_CSRRW,
    ST_OP_CSRRS,
    ST_OP_CSRRC,

    ST_OP_CBO_CLEAN,
    ST_OP_CBO_INVAL,
    ST_OP_CBO_ZERO,
    ST_OP_LR,
    ST_OP_SC,
    ST_OP_AMO,

    ST_OP_FLOAD,
    ST_OP_FSTORE,
    ST_OP_FADD,
    ST_OP_FSUB,
    ST_OP_FMUL,
    ST_OP_FDIV,
    ST_OP_FSQRT,
    ST_OP_FMADD,
    ST_OP_FMSUB,
    ST_OP_FNMSUB,
    ST_OP_FNMADD,
    ST_OP_FCVT_TO_INTEGER,
    ST_OP_FCVT_FROM_INTEGER,
    ST_OP_FCVT_FLOAT, /* the last that has a rounding mode */
    ST_OP_FSGNJ,
    ST_OP_FSGNJN,
    ST_OP_FSGNJX,
    ST_OP_FMIN,
    ST_OP_FMAX,
    ST_OP_FEQ,
    ST_OP_FLT,
    ST_OP_FLE,
    ST_OP_FCLASS,
    ST_OP_FMV_TO_INTEGER,
    ST_OP_FMV_FROM_INTEGER,

    /* The rest compute rd from two integers. */
    ST_OP_ADD,
    ST_OP_SUB,
    ST_OP_SLT,
    ST_OP_SLTU,
    ST_OP_AND,
    ST_OP_OR,
    ST_OP_XOR,
    ST_OP_SLL,
    ST_OP_SRL,
    ST_OP_SRA,
    ST_OP_MUL,
    ST_OP_MULH,
    ST_OP_MULHSU,
    ST_OP_MULHU,
    ST_OP_DIV,
    ST_OP_DIVU,
    ST_OP_REM,
    ST_OP_REMU,
    ST_OP_SHADD,
    ST_OP_SHADD_UW,
    ST_OP_SLL_UW,
    ST_OP_ANDN,
    ST_OP_ORN,
    ST_OP_XNOR,
    ST_OP_MIN,
    ST_OP_MINU,
    ST_OP_MAX,
    ST_OP_MAXU,
    ST_OP_ROL,
    ST_OP_ROR,
    ST_OP_CLZ,
    ST_OP_CTZ,
    ST_OP_CPOP,
    ST_OP_SEXT_B,
    ST_OP_SEXT_H,
    ST_OP_ZEXT_H,
    ST_OP_ORC_B,
    ST_OP_REV8,
    ST_OP_CLMUL,
    ST_OP_CLMULH,
    ST_OP_CLMULR,
    ST_OP_BCLR,
    ST_OP_BEXT,
    ST_OP_BINV,
    ST_OP_BSET,
    ST_OP_CZERO_EQZ,
    ST_OP_CZERO_NEZ,
    ST_OP_SECOND, /* gives its second operand, as amoswap does */
};

/* Registers are numbered as in arch/riscv/decode.h. A zeroed one is right for bits of 0. */
struct st_iss_op {
    uint64_t sources; /* a bit for each register that it reads */
    uint32_t bits;
    uint32_t needs; /* a set of enum st_extension */
    int32_t immediate;
    uint16_t csr;
    uint8_t operation; /* an enum st_operation */
    uint8_t rd;
    uint8_t rs1;
    uint8_t rs2;
    uint8_t rs3;
    uint8_t size;
    uint8_t access_size;
    uint8_t unused_bits; /* 32 if it works on words or single precision, else 0 */

    /* The rounding mode; an AMO's enum st_operation; the shift of sh1add and its like. */
    uint8_t variant;
};

#define ST_OP_CACHE_BITS 13

/* Each instruction that has been seen lately, by its bits. So changed code needs no flush. */
struct st_op_cache {
    struct st_iss_op ops[1 << ST_OP_CACHE_BITS];
    struct st_map rows; /* private */
};

void st_op_cache_fill(struct st_op_cache *cache, struct st_iss_op *op, uint32_t bits,
                      unsigned xlen);

/* The upper half of compressed bits is 0. The result lasts until the next call. */
ST_INLINE const struct st_iss_op *st_op_cache_get(struct st_op_cache *cache, uint32_t bits,
                                                  unsigned xlen)
{
    struct st_iss_op *op = &cache->ops[bits * 0x9e3779b1U >> (32 - ST_OP_CACHE_BITS)];
    if (ST_UNLIKELY(op->bits != bits)) {
        st_op_cache_fill(cache, op, bits, xlen);
    }
    return op;
}

ST_INLINE bool st_op_is_branch(const struct st_iss_op *op)
{
    return op->operation >= ST_OP_BEQ && op->operation <= ST_OP_BGEU;
}

ST_INLINE bool st_op_is_csr(const struct st_iss_op *op)
{
    return op->operation >= ST_OP_CSRRW && op->operation <= ST_OP_CSRRC;
}

/* Of a CSR instruction. */
ST_INLINE bool st_op_writes_csr(const struct st_iss_op *op)
{
    return op->operation == ST_OP_CSRRW || op->rs1 || op->immediate;
}

ST_INLINE bool st_op_is_cache_block(const struct st_iss_op *op)
{
    return op->operation >= ST_OP_CBO_CLEAN && op->operation <= ST_OP_CBO_ZERO;
}

ST_INLINE bool st_op_is_float(const struct st_iss_op *op)
{
    return op->operation >= ST_OP_FLOAD && op->operation < ST_OP_ADD;
}

/* Zcmp and Zcmt, which the model lacks, have the encodings of c.fsdsp. */
ST_INLINE bool st_op_may_be_zcm(const struct st_iss_op *op)
{
    return (op->bits & 0xe003) == 0xa002;
}

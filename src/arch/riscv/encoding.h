/* Numbers from the RISC-V specifications, for code that tests a field without decoding it all. */
#pragma once

#include "arch/riscv/size.h"

/* The low seven bits of a full-sized instruction. */
enum st_rv_major_opcode {
    ST_RV_MAJOR_LOAD_FP = 0x07,
    ST_RV_MAJOR_MISC_MEM = 0x0f,
    ST_RV_MAJOR_AUIPC = 0x17,
    ST_RV_MAJOR_STORE = 0x23,
    ST_RV_MAJOR_STORE_FP = 0x27,
    ST_RV_MAJOR_AMO = 0x2f,
    ST_RV_MAJOR_VECTOR = 0x57,
    ST_RV_MAJOR_JALR = 0x67,
    ST_RV_MAJOR_JAL = 0x6f,
    ST_RV_MAJOR_SYSTEM = 0x73,
};

ST_INLINE unsigned st_rv_major(uint32_t bits)
{
    return bits & 0x7f;
}

/* The major opcode and funct3, which tell most instructions apart. */
enum st_rv_minor_opcode {
    ST_RV_MINOR_ADDI = 0x0013,
    ST_RV_MINOR_FENCE_I = 0x100f,
    ST_RV_MINOR_CSRRW = 0x1073,
};

ST_INLINE unsigned st_rv_minor(uint32_t bits)
{
    return bits & 0x707f;
}

/* Whole instructions. */
enum {
    ST_RV_BITS_NOP = 0x00000013,
    ST_RV_BITS_WFI = 0x10500073,
    ST_RV_BITS_MRET = 0x30200073,
};

enum st_rv_csr_number {
    ST_CSR_FFLAGS = 0x001,
    ST_CSR_FRM = 0x002,
    ST_CSR_FCSR = 0x003,
    ST_CSR_SCAUSE = 0x142,
    ST_CSR_STVAL = 0x143,
    ST_CSR_SIP = 0x144,
    ST_CSR_SATP = 0x180,
    ST_CSR_MSTATUS = 0x300,
    ST_CSR_MCAUSE = 0x342,
    ST_CSR_MTVAL = 0x343,
    ST_CSR_MIP = 0x344,
};

/* Whether it is a CSR instruction on satp whose source is not zero, which may turn paging on. */
ST_INLINE bool st_rv_sets_satp(uint32_t bits)
{
    return st_rv_major(bits) == ST_RV_MAJOR_SYSTEM && bits >> 20 == ST_CSR_SATP &&
           (bits >> 15 & 31);
}

/* The instruction that these bits begin with: a compressed one loses the upper half. */
ST_INLINE uint32_t st_rv_trim(uint32_t bits)
{
    return st_rv_size(bits) == 4 ? bits : bits & 0xffff;
}

/* Spike and QEMU's boards reset into a ROM of their own, of at most this size. */
#define ST_RV_BOOT_ROM 0x1000U
#define ST_RV_BOOT_ROM_SIZE 32U

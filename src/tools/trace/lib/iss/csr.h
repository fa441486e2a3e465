/* Private to lib/iss: the control and status registers (privileged specification, 3.1 and 12.1). */
#pragma once

#include "arch/riscv/encoding.h"
#include "tools/trace/lib/iss/iss.h"

/* Those that arch/riscv/encoding.h lacks. */
enum {
    CSR_SSTATUS = 0x100,
    CSR_SIE = 0x104,
    CSR_STVEC = 0x105,
    CSR_SCOUNTEREN = 0x106,
    CSR_SENVCFG = 0x10a,
    CSR_SSCRATCH = 0x140,
    CSR_SEPC = 0x141,
    CSR_MISA = 0x301,
    CSR_MEDELEG = 0x302,
    CSR_MIDELEG = 0x303,
    CSR_MIE = 0x304,
    CSR_MTVEC = 0x305,
    CSR_MCOUNTEREN = 0x306,
    CSR_MENVCFG = 0x30a,
    CSR_MSTATUSH = 0x310,
    CSR_MENVCFGH = 0x31a,
    CSR_MCOUNTINHIBIT = 0x320,
    CSR_MSCRATCH = 0x340,
    CSR_MEPC = 0x341,
    CSR_PMPCFG = 0x3a0,
    CSR_PMPADDR = 0x3b0,
    CSR_TSELECT = 0x7a0,
    CSR_MCYCLE = 0xb00,
    CSR_MINSTRET = 0xb02,
    CSR_CYCLE = 0xc00,
    CSR_MVENDORID = 0xf11,

    CSR_HIGH_HALF = 0x80, /* from a counter to its upper half on RV32 */
    PMP_ENTRIES = 64,
    PMP_GRAIN = 0x3ff, /* the bits of pmpaddr that a granularity of 4 KiB takes */
    VIRTUAL_BITS = 39, /* the fewest that an RV64 core with paging has */
};

enum {
    STATUS_SIE = 1 << 1,
    STATUS_MIE = 1 << 3,
    STATUS_SPIE = 1 << 5,
    STATUS_MPIE = 1 << 7,
    STATUS_SPP = 1 << 8,
    STATUS_VS = 3 << 9,
    STATUS_MPP = 3 << 11,
    STATUS_FS = 3 << 13,
    STATUS_XS = 3 << 15,
    STATUS_MPRV = 1 << 17,
    STATUS_SUM = 1 << 18,
    STATUS_MXR = 1 << 19,
    STATUS_TVM = 1 << 20,
    STATUS_TW = 1 << 21,
    STATUS_TSR = 1 << 22,
};

enum {
    FCSR_FLAGS = 0x1f,
    FCSR_ROUNDING = 7 << 5,
};

/* A field of adjacent bits, counted from its lowest. */
ST_INLINE uint64_t st_field_of(uint64_t value, uint64_t mask)
{
    return (value & mask) >> __builtin_ctzll(mask);
}

ST_INLINE struct st_partial st_get_field(struct st_partial from, uint64_t mask)
{
    return (struct st_partial){st_field_of(from.value, mask), st_field_of(from.known, mask)};
}

ST_INLINE void st_set_field(struct st_partial *to, uint64_t mask, struct st_partial field)
{
    to->value = (to->value & ~mask) | (field.value << __builtin_ctzll(mask) & mask);
    to->known = (to->known & ~mask) | (field.known << __builtin_ctzll(mask) & mask);
}

ST_INLINE struct st_partial st_known(uint64_t value)
{
    return (struct st_partial){value, UINT64_MAX};
}

ST_INLINE bool st_knows_all(struct st_partial of, uint64_t mask)
{
    return (of.known & mask) == mask;
}

ST_INLINE bool st_may_be_set(struct st_partial of, uint64_t mask)
{
    return (of.value | ~of.known) & mask;
}

/* Whether the model has the CSR, and which extensions a core needs for it. */
enum st_csr_presence {
    ST_CSR_REQUIRED,
    ST_CSR_OPTIONAL, /* a core may lack it, whatever its extensions */
    ST_CSR_FOREIGN,  /* the model lacks it */
};

enum st_csr_presence st_iss_find_csr(const struct st_iss *iss, unsigned csr, uint32_t *needs);

/* As an instruction does. */
void st_iss_write_csr(struct st_iss *iss, unsigned csr, struct st_partial written);

void st_iss_reset_csrs(struct st_iss *iss);

/*
 * The model: an instruction set simulator (ISS) of one RISC-V hart.
 *
 * It runs by itself, with st_iss_step, or it follows a core (tools/trace/lib/iss/follow.h). Then it
 * keeps apart what it knows and what it does not: memory that nobody has written, state after
 * reset, and all that the specification leaves to the core. One thread at a time.
 */
#pragma once

#include "tools/trace/lib/iss/isa.h"
#include "tools/trace/lib/iss/op.h"
#include "tools/trace/lib/iss/ram.h"

#define ST_ISS_CSRS 4096
#define ST_TLB_SIZE 256
#define ST_NAN_BOX ((uint64_t)UINT32_MAX << 32) /* above a single, in an f register */

enum st_privilege {
    ST_USER_MODE,
    ST_SUPERVISOR_MODE,
    ST_RESERVED_MODE,
    ST_MACHINE_MODE,
};

enum st_exception {
    ST_MISALIGNED_FETCH,
    ST_FETCH_ACCESS_FAULT,
    ST_ILLEGAL_INSTRUCTION,
    ST_BREAKPOINT,
    ST_MISALIGNED_LOAD,
    ST_LOAD_ACCESS_FAULT,
    ST_MISALIGNED_STORE,
    ST_STORE_ACCESS_FAULT,
    ST_ECALL, /* plus the privilege */
    ST_FETCH_PAGE_FAULT = 12,
    ST_LOAD_PAGE_FAULT = 13,
    ST_STORE_PAGE_FAULT = 15,
};

enum st_iss_use {
    ST_USE_LOAD,
    ST_USE_STORE,
    ST_USE_FETCH,
    ST_USE_CACHE, /* it needs the right to load, and faults as a store does */
    ST_USES,
};

/* What the latest step did. */
enum st_iss_event {
    ST_DID_LOAD = 1 << 0,
    ST_DID_STORE = 1 << 1,
    ST_DID_TRAP = 1 << 2,
    ST_DID_CHANGE_CSR = 1 << 3,
    ST_DID_STOP = 1 << 4,      /* the model lacks the instruction, and nothing has changed */
    ST_DID_MARK_PAGE = 1 << 5, /* it has set A or D in a page table */
    ST_DID_ALTER_CSR = 1 << 6, /* the CSR that it names, fflags or mstatus surely differs */

    /* These come only while it follows a core. */
    ST_DID_LACK_RESULT = 1 << 7,   /* it could not compute rd */
    ST_DID_LACK_ADDRESS = 1 << 8,  /* nor tell what physical memory was accessed */
    ST_DID_LACK_STORED = 1 << 9,   /* nor what was stored */
    ST_DID_LEARN = 1 << 10,        /* rd, or some bits of it, came from the core */
    ST_DID_GUESS_CAUSE = 1 << 11,  /* the core has trapped, and did not tell why */
    ST_DID_DOUBT = 1 << 12,        /* the core may have trapped, and the model did not */
    ST_DID_MISFETCH = 1 << 13,     /* memory holds other bits than the core ran: `fetched` */
    ST_DID_RUN_OLD_CODE = 1 << 14, /* so it does, but no fence.i has come since it changed */
};

/* A value, and a mask of its bits that are known. The others hold what the model itself would. */
struct st_partial {
    uint64_t value;
    uint64_t known;
};

struct st_iss_access {
    uint64_t address; /* virtual */
    uint64_t stored;
    struct st_ram_page *pages[2]; /* the second only if it reaches into one */
    unsigned size;
    bool lacks_virtual; /* with ST_DID_LACK_ADDRESS: not even `address` is known */
};

struct st_iss_trap {
    uint64_t cause; /* without the interrupt bit */
    uint64_t epc;
    struct st_partial tval;
    bool is_interrupt;
};

enum st_told {
    ST_TOLD_NEXT_PC = 1 << 0,
    ST_TOLD_RESULT = 1 << 1,
    ST_TOLD_ADDRESS = 1 << 2,
    ST_TOLD_STORED = 1 << 3,
    ST_TOLD_TRAP = 1 << 4,
    ST_TOLD_CAUSE = 1 << 5,
    ST_TOLD_NO_TRAP = 1 << 6,
    ST_TOLD_INTERRUPTS = 1 << 7, /* so `next_pc` is not an interrupt's handler */
};

/* What the core has shown of the instruction at hand. The model looks only where it must. */
struct st_iss_guide {
    unsigned told; /* a set of enum st_told: which of the rest are valid */
    uint64_t next_pc;
    uint64_t result; /* in rd */
    uint64_t address;
    uint64_t stored;
    uint64_t cause;
};

struct st_tlb_entry {
    uint64_t address;
    struct st_ram_page *page;
};

struct st_old_entry {
    struct st_partial entry; /* or satp */
    size_t earlier;          /* the number of the one before it at that place, or 0 */
};

/* What has been overwritten since the last full sfence.vma. The entries are numbered from 1. */
struct st_old_tables {
    ST_VEC(struct st_old_entry) entries;
    struct st_map latest; /* by physical address */

    /* The number of the last entry that a fence covers: by ASID; by page, without and with one. */
    struct st_map space_fences;
    struct st_map page_fences[2];
};

enum st_pc_state {
    ST_PC_KNOWN,
    ST_PC_EITHER, /* `pc` or `other_pc` */
    ST_PC_UNKNOWN,
};

struct st_iss {
    /* x, then f. On RV32 an x register is sign-extended; a single is in its NaN box. */
    uint64_t registers[ST_RV_REGISTERS];
    uint64_t unknown; /* a bit for each register */
    uint64_t pc;
    enum st_pc_state pc_state;
    uint64_t xlen_mask;
    struct st_isa isa; /* it grows as the core shows what it has */
    struct st_ram *ram;
    enum st_privilege privilege;
    bool is_privilege_unknown; /* then `privilege` is machine mode */

    struct st_iss_guide guide;

    /* Optional, for a call that an operating system or a debugger serves unseen. It forgets what
     * the call may have changed; if it is false, the model forgets all memory. */
    bool (*on_host_call)(void *context, struct st_iss *iss);
    void *context;

    /* Of the latest step. */
    unsigned events; /* a set of enum st_iss_event */
    const struct st_iss_op *op;
    uint32_t fetched;
    struct st_iss_access access;
    struct st_iss_trap trap;

    /* The rest is private to lib/iss. */
    bool is_following;
    bool may_have_interrupt; /* one that software has made pending */
    bool has_reservation;
    bool has_unseen_trap;  /* the latest was on an instruction that is unknown */
    bool has_other_guards; /* a CSR that the model lacks, or a lost PMP entry, may cause faults */
    bool may_change_isa;   /* misa has been written */
    bool may_enter_guest;  /* mstatus.MPV has been written as 1 */
    uint64_t other_pc;
    uint64_t reservation;
    uint64_t retired;
    uint64_t earlier_satp;
    uint64_t tlb_context;
    uint64_t tlb_epoch;
    struct st_old_tables old_tables;
    struct st_tlb_entry tlb[ST_USES][ST_TLB_SIZE];
    struct st_partial csrs[ST_ISS_CSRS];
    struct st_op_cache ops;
};

/* A hart in machine mode, with zeros in its registers. `ram` outlives it. NULL if memory is out. */
struct st_iss *st_iss_new(const struct st_isa *isa, struct st_ram *ram);
void st_iss_free(struct st_iss *iss);

/* Runs one instruction, or traps on it. False if the model lacks it; see st_put_lacking. */
bool st_iss_step(struct st_iss *iss);

/* Takes a trap before the next instruction, whether it is enabled or not. */
void st_iss_force_trap(struct st_iss *iss, uint64_t mcause);

/* "the model lacks vadd.vv v1, v2, v3 (0x022180d7)", for the instruction of the latest step. */
void st_put_lacking(struct st_buffer *out, const struct st_iss *iss, bool is_zcm);

/* The CSR as an instruction would read it. */
struct st_partial st_iss_read_csr(const struct st_iss *iss, unsigned csr);

/* Takes the bits that are unknown from `value`. False if the known ones contradict it. */
bool st_iss_learn_csr(struct st_iss *iss, unsigned csr, uint64_t value);
void st_iss_forget_csr(struct st_iss *iss, unsigned csr);

/* For a `value` that was contradicted: the same, with the bits put right that the model knows. */
uint64_t st_iss_expected_csr(const struct st_iss *iss, unsigned csr, uint64_t value);

/* Gives it this very value, legal or not. */
void st_iss_set_csr(struct st_iss *iss, unsigned csr, uint64_t value);

/* Reads at a virtual address, without a trap or any other effect. False if a byte is unknown. */
bool st_iss_peek(struct st_iss *iss, uint64_t address, void *bytes, size_t size);

/* Likewise, where a load would find this address. False if that is unknown. */
bool st_iss_peek_physical(struct st_iss *iss, uint64_t address, uint64_t *physical);

/* Likewise, the instruction at pc. */
bool st_iss_peek_instruction(struct st_iss *iss, uint32_t *bits);

/* Copies the bit below the unused ones into them. */
ST_INLINE uint64_t st_fill_sign(uint64_t value, unsigned unused_bits)
{
    return (uint64_t)((int64_t)(value << unused_bits) >> unused_bits);
}

ST_INLINE uint64_t st_byte_mask(unsigned size)
{
    return UINT64_MAX >> (64 - 8 * size) % 64;
}

/* An x or f register, as a log has it. */
ST_INLINE uint64_t st_iss_register(const struct st_iss *iss, unsigned reg)
{
    return iss->registers[reg] & (reg < ST_RV_FIRST_FLOAT ? iss->xlen_mask : UINT64_MAX);
}

ST_INLINE bool st_iss_knows(const struct st_iss *iss, unsigned reg)
{
    return !(iss->unknown >> reg & 1);
}

ST_INLINE void st_iss_set_register(struct st_iss *iss, unsigned reg, uint64_t value)
{
    iss->registers[reg] = st_fill_sign(value, reg < ST_RV_FIRST_FLOAT ? 64 - iss->isa.xlen : 0);
    iss->registers[ST_RV_ZERO] = 0;
    iss->unknown &= ~((uint64_t)1 << reg);
}

/* The physical address of a byte of the latest access. */
ST_INLINE uint64_t st_iss_physical(const struct st_iss_access *access, unsigned byte)
{
    uint64_t offset = access->address % ST_RV_PAGE + byte;
    return access->pages[offset / ST_RV_PAGE]->address + offset % ST_RV_PAGE;
}

/* Whether a core may have this tval. Most traps may give 0 in place of what the model has. */
bool st_iss_allows_tval(struct st_partial tval, uint64_t value);

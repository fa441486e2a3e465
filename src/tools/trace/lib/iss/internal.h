/*
 * Private to lib/iss: how its parts call each other.
 *
 * A function that runs some of an instruction is false if it has trapped, or has stopped the model.
 */
#pragma once

#include "base/bytes.h"
#include "tools/trace/lib/iss/csr.h"
#include "tools/trace/lib/iss/follow.h"

#define LARGEST_CACHE_BLOCK 256

/* choice.c: where the specification leaves it to the core whether to trap. */

/* Whether the core has trapped here, perhaps for this cause. `by_default` if nothing tells. */
bool st_iss_core_traps(struct st_iss *iss, unsigned cause, bool by_default);

/* Raises an illegal instruction exception if the core does so; else true. */
bool st_iss_may_refuse(struct st_iss *iss, bool by_default);

/* Raises it if a bit in `mask` is set. Where that is unknown, it follows the core. */
bool st_iss_refuse_if(struct st_iss *iss, struct st_partial bits, uint64_t mask);

/* Whether the hart has these extensions. If not, the instruction has raised `cause`. */
bool st_iss_require(struct st_iss *iss, uint32_t needs, unsigned cause, uint64_t tval);

/* Whether it runs at this privilege or above. If not, the instruction is illegal. */
bool st_iss_require_privilege(struct st_iss *iss, unsigned least);

/* trap.c */

/* Both are always false. */
bool st_iss_raise(struct st_iss *iss, unsigned cause, uint64_t tval);
bool st_iss_raise_illegal(struct st_iss *iss);

/* Takes iss->trap, whose epc it fills in. */
void st_iss_enter_trap(struct st_iss *iss);
bool st_iss_return_from_trap(struct st_iss *iss, enum st_privilege from);

/* Takes an interrupt that software has made pending, if one is enabled. */
void st_iss_poll_interrupts(struct st_iss *iss);

/* mmu.c and pmp.c */

/* Call it after each change of the privilege or of a CSR. */
void st_iss_refresh(struct st_iss *iss);
void st_iss_flush_tlb(struct st_iss *iss);

/*
 * The page for bytes that lie within one. NULL after a trap, or with ST_DID_LACK_ADDRESS if the
 * page tables are unknown.
 */
struct st_ram_page *st_iss_translate(struct st_iss *iss, enum st_iss_use use, uint64_t address,
                                     unsigned size);

/* Makes the bytes unknown that an instruction would access, whatever the rights. */
void st_iss_forget_operand(struct st_iss *iss, const struct st_iss_op *op);

bool st_pmp_allows(const struct st_iss *iss, enum st_privilege privilege, enum st_iss_use use,
                   uint64_t physical, uint64_t size);

/* The rule for writing pmpcfg or pmpaddr. It may change the value, and returns the locked bits. */
uint64_t st_pmp_legalize(struct st_iss *iss, unsigned csr, uint64_t *value);

/* stale.c: what a core may still use of page tables that have changed. */

/* Call these before iss->access is stored, and when satp is written. */
void st_iss_keep_old_entries(struct st_iss *iss);
void st_iss_keep_old_satp(struct st_iss *iss, struct st_partial old);

void st_iss_fence_tables(struct st_iss *iss, const struct st_iss_op *op);
void st_iss_drop_old_tables(struct st_iss *iss);

/* The cached page of an aligned access, or NULL. */
ST_INLINE struct st_ram_page *st_iss_cached_page(const struct st_iss *iss, enum st_iss_use use,
                                                 uint64_t address, unsigned size)
{
    const struct st_tlb_entry *entry = &iss->tlb[use][address / ST_RV_PAGE % ST_TLB_SIZE];
    return entry->address == (address & (~(ST_RV_PAGE - 1) | (size - 1))) ? entry->page : NULL;
}

/* access.c: each takes iss->access's address and size. */

/* Gives the bytes, zero-extended. */
bool st_iss_load(struct st_iss *iss, uint64_t *value);
bool st_iss_store(struct st_iss *iss, uint64_t value);

/* Atomic and cache-block instructions. */
bool st_iss_run_atomic(struct st_iss *iss, const struct st_iss_op *op);

/* The instruction at pc. Memory that is unknown learns the bits that the core has `shown`, if any.
 */
bool st_iss_fetch(struct st_iss *iss, const uint32_t *shown, struct st_partial *bits);

/* The rest of the instructions: execute.c, integer.c, system.c and float.c. */

/* Runs iss->op, at pc. */
void st_iss_execute(struct st_iss *iss);

bool st_iss_run_system(struct st_iss *iss, const struct st_iss_op *op);
bool st_iss_run_float(struct st_iss *iss, const struct st_iss_op *op);

/* Whether mstatus.FS lets the instruction run. */
bool st_iss_require_floats(struct st_iss *iss);

/* For an instruction that may have changed f registers or fcsr, or surely has. */
void st_iss_dirty_floats(struct st_iss *iss, bool is_sure);

ST_INLINE void st_iss_aim(struct st_iss *iss, const struct st_iss_op *op)
{
    iss->access.address = (iss->registers[op->rs1] + (uint64_t)op->immediate) & iss->xlen_mask;
    iss->access.size = op->access_size;
}

/* Whether the core has shown that it has this privilege level. */
ST_INLINE bool st_iss_has_mode(const struct st_iss *iss, uint64_t privilege)
{
    static const uint32_t needs[] = {ST_EXT_USER, ST_EXT_SUPERVISOR, 0};
    return privilege == ST_MACHINE_MODE || iss->isa.present & needs[privilege];
}

ST_INLINE bool st_iss_is_told(const struct st_iss *iss, enum st_told what)
{
    return iss->guide.told & what;
}

uint64_t st_iss_compute_extended(const struct st_iss_op *op, enum st_operation operation,
                                 uint64_t a, uint64_t b);

/* One of the operations from ST_OP_ADD on, at the width of `op`. */
ST_INLINE uint64_t st_iss_compute(const struct st_iss_op *op, enum st_operation operation,
                                  uint64_t a, uint64_t b)
{
    unsigned shift = (unsigned)b & (63U - op->unused_bits);
    switch (operation) {
    case ST_OP_ADD:
        return a + b;
    case ST_OP_SUB:
        return a - b;
    case ST_OP_SLT:
        return (int64_t)a < (int64_t)b;
    case ST_OP_SLTU:
        return a < b;
    case ST_OP_AND:
        return a & b;
    case ST_OP_OR:
        return a | b;
    case ST_OP_XOR:
        return a ^ b;
    case ST_OP_SLL:
        return a << shift;
    case ST_OP_SRL:
        return a << op->unused_bits >> op->unused_bits >> shift;
    case ST_OP_SRA:
        return (uint64_t)((int64_t)st_fill_sign(a, op->unused_bits) >> shift);
    case ST_OP_MUL:
        return a * b;
    default:
        return st_iss_compute_extended(op, operation, a, b);
    }
}

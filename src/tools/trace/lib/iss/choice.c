/* Where the specification leaves it to the core whether an instruction traps, the model asks. */
#include "tools/trace/lib/iss/internal.h"

/* A wrong next pc that is this near is more likely a wrong length than a trap. */
#define NEARBY 8

/* A core may have its handler wired in, or keep the one of its reset. */
static bool may_be_unknown_handler(const struct st_iss *iss, unsigned cause)
{
    bool jumps = iss->op->operation >= ST_OP_BEQ && iss->op->operation <= ST_OP_JALR;
    bool is_access_fault = cause == ST_LOAD_ACCESS_FAULT || cause == ST_STORE_ACCESS_FAULT;
    return !iss->csrs[CSR_MTVEC].known && !jumps && !is_access_fault &&
           iss->op->operation != ST_OP_MRET && iss->op->operation != ST_OP_SRET &&
           iss->guide.next_pc - iss->pc > NEARBY;
}

/* Without a word on traps, only the next pc can show one. */
static bool next_pc_shows_trap(struct st_iss *iss, unsigned cause)
{
    uint64_t next_pc = iss->guide.next_pc;
    if (!st_iss_is_handler(iss, next_pc, false)) {
        return may_be_unknown_handler(iss, cause);
    }

    bool may_be_interrupt =
        !st_iss_is_told(iss, ST_TOLD_INTERRUPTS) && st_iss_may_interrupt(iss, ST_ANY_INTERRUPT);
    if (next_pc == iss->pc + iss->op->size || may_be_interrupt) {
        iss->events |= ST_DID_DOUBT;
        return false;
    }
    return true;
}

bool st_iss_core_traps(struct st_iss *iss, unsigned cause, bool by_default)
{
    if (st_iss_is_told(iss, ST_TOLD_CAUSE)) {
        return iss->guide.cause == cause;
    }
    if (!st_iss_is_told(iss, ST_TOLD_TRAP | ST_TOLD_NO_TRAP | ST_TOLD_NEXT_PC)) {
        return by_default && !iss->is_following;
    }

    bool traps = st_iss_is_told(iss, ST_TOLD_TRAP) ||
                 (!st_iss_is_told(iss, ST_TOLD_NO_TRAP) && next_pc_shows_trap(iss, cause));
    iss->events |= traps ? ST_DID_GUESS_CAUSE : 0;
    return traps;
}

bool st_iss_may_refuse(struct st_iss *iss, bool by_default)
{
    return !st_iss_core_traps(iss, ST_ILLEGAL_INSTRUCTION, by_default) || st_iss_raise_illegal(iss);
}

bool st_iss_refuse_if(struct st_iss *iss, struct st_partial bits, uint64_t mask)
{
    if (bits.value & bits.known & mask) {
        return st_iss_raise_illegal(iss);
    }
    return st_knows_all(bits, mask) || st_iss_may_refuse(iss, bits.value & mask);
}

/* Only a trap that can have no other reason shows that the core lacks an extension. */
static bool proves_absence(const struct st_iss *iss, uint32_t open)
{
    bool may_fail_otherwise = st_op_is_float(iss->op) || iss->op->operation < ST_OP_LR;
    return !(open & (open - 1)) && !may_fail_otherwise && !iss->may_change_isa &&
           (st_iss_is_told(iss, ST_TOLD_CAUSE) || !iss->op->access_size);
}

bool st_iss_require(struct st_iss *iss, uint32_t needs, unsigned cause, uint64_t tval)
{
    uint32_t open = needs & ~iss->isa.present;
    if (!open) {
        return true;
    }
    if (open & iss->isa.absent) {
        return st_iss_raise(iss, cause, tval);
    }
    if (st_iss_core_traps(iss, cause, open & ~iss->isa.by_default)) {
        iss->isa.absent |= proves_absence(iss, open) ? open : 0;
        return st_iss_raise(iss, cause, tval);
    }

    if (!iss->may_change_isa && !(iss->events & ST_DID_DOUBT)) {
        iss->isa.present |= open | (open & ST_EXT_SUPERVISOR ? ST_EXT_USER : 0);
    }
    return true;
}

bool st_iss_require_privilege(struct st_iss *iss, unsigned least)
{
    if (!iss->is_privilege_unknown || least == ST_USER_MODE) {
        return iss->privilege >= least || st_iss_raise_illegal(iss);
    }
    if (!st_iss_may_refuse(iss, false)) {
        return false;
    }

    if (least == ST_MACHINE_MODE && !(iss->events & ST_DID_DOUBT)) {
        iss->is_privilege_unknown = false;
        st_iss_refresh(iss);
    }
    return true;
}

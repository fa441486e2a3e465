#include "tools/trace/lib/iss/follow.h"

#include "tools/trace/lib/iss/internal.h"

#define ALL_BUT_ZERO (UINT64_MAX << 1)

void st_iss_start_following(struct st_iss *iss)
{
    iss->is_following = true;
    iss->unknown = ALL_BUT_ZERO;
    iss->pc_state = ST_PC_UNKNOWN;
}

void st_iss_forget(struct st_iss *iss)
{
    st_iss_start_following(iss);
    for (unsigned csr = 0; csr < ST_ISS_CSRS; csr++) {
        iss->csrs[csr].known = 0;
    }
    iss->privilege = ST_MACHINE_MODE;
    iss->is_privilege_unknown = true;
    iss->has_reservation = true;
    st_ram_forget_all(iss->ram);
    st_iss_refresh(iss);
}

void st_iss_forget_floats(struct st_iss *iss)
{
    iss->unknown |= UINT64_MAX << ST_RV_FIRST_FLOAT;
    iss->csrs[ST_CSR_FCSR].known &= ~(uint64_t)FCSR_FLAGS;
    iss->csrs[ST_CSR_MSTATUS].known &= ~(uint64_t)(STATUS_FS | STATUS_VS | STATUS_XS);
}

bool st_iss_learn_privilege(struct st_iss *iss, unsigned privilege)
{
    if (!iss->is_privilege_unknown || privilege == ST_RESERVED_MODE) {
        return iss->privilege == privilege;
    }
    iss->privilege = (enum st_privilege)privilege;
    iss->is_privilege_unknown = false;
    iss->isa.present |= (privilege == ST_MACHINE_MODE ? 0 : ST_EXT_USER) |
                        (privilege == ST_SUPERVISOR_MODE ? ST_EXT_SUPERVISOR : 0);
    st_iss_refresh(iss);
    return true;
}

bool st_iss_arrive_slowly(struct st_iss *iss, uint64_t pc)
{
    if (iss->pc_state != ST_PC_UNKNOWN && pc != iss->pc &&
        (iss->pc_state == ST_PC_KNOWN || pc != iss->other_pc)) {
        return false;
    }
    iss->pc = pc;
    iss->pc_state = ST_PC_KNOWN;
    return true;
}

/* Takes the trap that the core has taken, for a reason that the model cannot see. */
static void take_cores_trap(struct st_iss *iss)
{
    /* A misaligned store may have been carried out in part. */
    uint32_t bits;
    bool is_known = iss->pc_state == ST_PC_KNOWN && st_iss_peek_instruction(iss, &bits);
    if (is_known) {
        const struct st_iss_op *op = iss->op = st_op_cache_get(&iss->ops, bits, iss->isa.xlen);
        bool stores = op->operation == ST_OP_STORE || op->operation == ST_OP_FSTORE;
        if (stores && (iss->registers[op->rs1] + (uint64_t)op->immediate) % op->access_size) {
            st_iss_forget_operand(iss, op);
        }
    }

    iss->events |= st_iss_is_told(iss, ST_TOLD_CAUSE) ? 0 : ST_DID_GUESS_CAUSE;
    iss->trap = (struct st_iss_trap){
        .cause = st_iss_is_told(iss, ST_TOLD_CAUSE) ? iss->guide.cause : ST_ILLEGAL_INSTRUCTION};
    st_iss_enter_trap(iss);
    iss->has_unseen_trap = !is_known;
}

static void jump_blindly(struct st_iss *iss, const struct st_iss_op *op)
{
    uint64_t next_pc = (iss->pc + op->size) & iss->xlen_mask;
    st_iss_set_register(iss, op->rd, next_pc);
    iss->other_pc = (iss->pc + (uint64_t)op->immediate) & iss->xlen_mask;
    iss->pc_state = op->operation == ST_OP_JALR ? ST_PC_UNKNOWN : ST_PC_EITHER;
    iss->pc = next_pc;
}

/* An operand is unknown. */
static void run_blindly(struct st_iss *iss, const struct st_iss_op *op)
{
    bool has_address = op->access_size && st_iss_is_told(iss, ST_TOLD_ADDRESS);
    if (has_address && !st_iss_knows(iss, op->rs1)) {
        st_iss_set_register(iss, op->rs1, iss->guide.address - (uint64_t)op->immediate);
    }

    bool jumps = st_op_is_branch(op) || op->operation == ST_OP_JALR;
    bool lacks_address =
        (op->access_size || st_op_is_cache_block(op)) && !st_iss_knows(iss, op->rs1);
    if ((jumps && st_iss_is_told(iss, ST_TOLD_TRAP)) ||
        (lacks_address && st_iss_core_traps(iss, (unsigned)iss->guide.cause, false))) {
        take_cores_trap(iss);
    } else if (jumps) {
        jump_blindly(iss, op);
    } else if (lacks_address) {
        st_iss_flush_tlb(iss); /* so that it takes the slow way, which knows of this */
        st_iss_execute(iss);
    } else if (op->operation == ST_OP_STORE && !st_iss_knows(iss, op->rs2)) {
        st_iss_aim(iss, op);
        if (st_iss_require(iss, op->needs, ST_ILLEGAL_INSTRUCTION, op->bits) &&
            st_iss_store(iss, 0)) {
            iss->pc = (iss->pc + op->size) & iss->xlen_mask;
        }
    } else {
        iss->events |= op->operation >= ST_OP_ADD ? ST_DID_LACK_RESULT : 0;
        st_iss_execute(iss);
    }
}

/* The outcome is not simply a result that the model has computed. */
static ST_NOINLINE void settle(struct st_iss *iss, const struct st_iss_op *op)
{
    if (iss->events & (ST_DID_TRAP | ST_DID_STOP)) {
        return;
    }
    if (iss->events & ST_DID_DOUBT && iss->pc == iss->guide.next_pc) {
        st_iss_forget_trap(iss);
        iss->events |= ST_DID_LACK_RESULT;
    }

    if (!(iss->events & ST_DID_LACK_RESULT)) {
        iss->unknown &= ~((uint64_t)1 << op->rd);
    } else if (st_iss_is_told(iss, ST_TOLD_RESULT)) {
        st_iss_set_register(iss, op->rd, iss->guide.result);
        iss->events |= op->rd ? ST_DID_LEARN : 0;
    } else {
        st_iss_forget_register(iss, op->rd);
    }
}

ST_INLINE void run(struct st_iss *iss, uint32_t bits)
{
    const struct st_iss_op *op = iss->op = st_op_cache_get(&iss->ops, bits, iss->isa.xlen);
    if (ST_UNLIKELY(op->sources & iss->unknown)) {
        run_blindly(iss, op);
    } else {
        st_iss_execute(iss);
    }

    if (ST_UNLIKELY(iss->events &
                    (ST_DID_TRAP | ST_DID_STOP | ST_DID_DOUBT | ST_DID_LACK_RESULT))) {
        settle(iss, op);
    } else {
        iss->unknown &= ~((uint64_t)1 << op->rd);
    }
}

/* A trap that the core tells of may be one that a cached page would hide. */
static void prepare(struct st_iss *iss)
{
    bool may_fault = st_iss_is_told(iss, ST_TOLD_TRAP) &&
                     (!st_iss_is_told(iss, ST_TOLD_CAUSE) || iss->guide.cause < ST_ECALL ||
                      iss->guide.cause >= ST_FETCH_PAGE_FAULT);
    if (may_fault || iss->tlb_epoch != iss->ram->epoch) {
        st_iss_flush_tlb(iss);
    }
}

/* Debug triggers, and hardware errors, are the core's own. */
static bool has_cores_own_trap(const struct st_iss *iss)
{
    if (!st_iss_is_told(iss, ST_TOLD_CAUSE)) {
        return st_iss_is_told(iss, ST_TOLD_TRAP) && iss->has_other_guards;
    }
    return iss->guide.cause > ST_STORE_PAGE_FAULT ||
           (iss->guide.cause == ST_BREAKPOINT && iss->has_other_guards);
}

static ST_NOINLINE void follow_slowly(struct st_iss *iss, uint32_t bits)
{
    struct st_partial fetched;
    prepare(iss);
    iss->op = st_op_cache_get(&iss->ops, bits, iss->isa.xlen);
    if (has_cores_own_trap(iss)) {
        take_cores_trap(iss);
        return;
    }

    /* A core whose fetch has failed may show zeros for the instruction. */
    if (!st_iss_fetch(iss, bits ? &bits : NULL, &fetched)) {
        return;
    }
    if (!st_knows_all(fetched, UINT32_MAX)) {
        iss->events |= st_iss_is_told(iss, ST_TOLD_CAUSE) ? 0 : ST_DID_GUESS_CAUSE;
    } else if (fetched.value != bits) {
        iss->fetched = (uint32_t)fetched.value;
        iss->events |= ST_DID_MISFETCH;
        return;
    }
    run(iss, bits);
}

void st_iss_follow(struct st_iss *iss, uint32_t bits)
{
    size_t offset = iss->pc % ST_RV_PAGE;
    const struct st_ram_page *page = st_iss_cached_page(iss, ST_USE_FETCH, iss->pc, 2);
    iss->events = 0;
    if (ST_LIKELY(page && offset <= ST_RV_PAGE - sizeof bits && iss->tlb_epoch == iss->ram->epoch &&
                  !st_iss_is_told(iss, ST_TOLD_TRAP))) {
        uint32_t wrong = (st_load32(page->bytes + offset, false) ^ bits) |
                         ~st_load32(page->known + offset, false);
        if (page->old_code) {
            wrong |= (st_load32(page->old_code->bytes + offset, false) ^ bits) |
                     ~st_load32(page->old_code->known + offset, false);
        }
        if (ST_LIKELY((st_rv_size(bits) == 4 ? wrong : (uint16_t)wrong) == 0)) {
            run(iss, bits);
            return;
        }
    }
    follow_slowly(iss, bits);
}

void st_iss_run_as_shown(struct st_iss *iss, uint32_t bits)
{
    iss->events = 0;
    run(iss, bits);
}

bool st_iss_follow_unseen(struct st_iss *iss)
{
    struct st_partial bits = {0};
    iss->events = 0;
    prepare(iss);
    if (iss->pc_state == ST_PC_KNOWN && !has_cores_own_trap(iss) &&
        !st_iss_fetch(iss, NULL, &bits)) {
        return true;
    }

    if (st_knows_all(bits, UINT32_MAX)) {
        run(iss, (uint32_t)bits.value);
    } else if (st_iss_is_told(iss, ST_TOLD_TRAP)) {
        take_cores_trap(iss);
    }
    return st_knows_all(bits, UINT32_MAX) || st_iss_is_told(iss, ST_TOLD_TRAP);
}

bool st_iss_follow_interrupt(struct st_iss *iss, uint64_t cause)
{
    if (!st_iss_may_interrupt(iss, cause)) {
        return false;
    }
    iss->events = cause == ST_ANY_INTERRUPT ? ST_DID_GUESS_CAUSE : 0;
    iss->trap = (struct st_iss_trap){
        .cause = cause == ST_ANY_INTERRUPT ? 0 : cause, .tval = st_known(0), .is_interrupt = true};
    st_iss_enter_trap(iss);
    return true;
}

bool st_iss_follow_to_handler(struct st_iss *iss, uint64_t pc, bool may_be_exception)
{
    bool may_be_interrupt =
        st_iss_may_interrupt(iss, ST_ANY_INTERRUPT) && st_iss_is_handler(iss, pc, true);
    bool is_exception = may_be_exception && st_iss_is_handler(iss, pc, false);
    bool was_in_doubt = iss->events & ST_DID_DOUBT;
    if (!may_be_interrupt && !is_exception) {
        return false;
    }

    iss->guide = (struct st_iss_guide){.told = ST_TOLD_NEXT_PC, .next_pc = pc};
    if (is_exception) {
        iss->events = 0;
        take_cores_trap(iss);
    } else {
        st_iss_follow_interrupt(iss, ST_ANY_INTERRUPT);
    }
    if (is_exception && may_be_interrupt) {
        st_iss_forget_csr(iss, iss->privilege == ST_MACHINE_MODE ? ST_CSR_MCAUSE : ST_CSR_SCAUSE);
    }
    if (was_in_doubt) {
        st_iss_forget_trap(iss);
    }
    return st_iss_arrive(iss, pc);
}

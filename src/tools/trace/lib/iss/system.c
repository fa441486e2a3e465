/* The instructions of the SYSTEM opcode, the fences, and those that the model does not run. */
#include "tools/trace/lib/iss/internal.h"

#define COUNTER_MASK 0x7f
#define COUNTERS 32

static bool stop(struct st_iss *iss)
{
    iss->events |= ST_DID_STOP;
    return false;
}

/* It is illegal in supervisor mode if this bit of mstatus is set. */
static bool passes_guard(struct st_iss *iss, uint64_t guard)
{
    if (iss->is_privilege_unknown) {
        return st_iss_may_refuse(iss, false);
    }
    return iss->privilege == ST_MACHINE_MODE ||
           st_iss_refuse_if(iss, iss->csrs[ST_CSR_MSTATUS], guard);
}

static bool is_counter_enabled(struct st_iss *iss, unsigned enable_csr, unsigned csr)
{
    struct st_partial enable = iss->csrs[enable_csr];
    struct st_partial disable = {~enable.value, enable.known};
    return st_iss_refuse_if(iss, disable, (uint64_t)1 << (csr & COUNTER_MASK));
}

static bool may_read_counter(struct st_iss *iss, unsigned csr)
{
    bool has_supervisor = !iss->is_following || iss->isa.present & ST_EXT_SUPERVISOR;
    return iss->privilege == ST_MACHINE_MODE ||
           (is_counter_enabled(iss, CSR_MCOUNTEREN, csr) &&
            (iss->privilege == ST_SUPERVISOR_MODE || !has_supervisor ||
             is_counter_enabled(iss, CSR_SCOUNTEREN, csr)));
}

/* A CSR's number tells who may use it, and whether it is read-only. */
static bool may_use_csr(struct st_iss *iss, unsigned csr, bool writes)
{
    enum {
        HYPERVISOR = 2,
        READ_ONLY = 3,
    };
    if (writes && csr >> 10 == READ_ONLY) {
        return st_iss_raise_illegal(iss);
    }
    unsigned least = csr >> 8 & 3;
    uint32_t needs;
    enum st_csr_presence presence = st_iss_find_csr(iss, csr, &needs);
    if (!st_iss_require_privilege(iss, least == HYPERVISOR ? ST_SUPERVISOR_MODE : least) ||
        !st_iss_require(iss, needs, ST_ILLEGAL_INSTRUCTION, iss->op->bits) ||
        (presence != ST_CSR_REQUIRED && !st_iss_may_refuse(iss, presence == ST_CSR_FOREIGN))) {
        return false;
    }

    if (csr >> 8 == CSR_CYCLE >> 8 && (csr & COUNTER_MASK) < COUNTERS) {
        return may_read_counter(iss, csr);
    }
    if (needs & ST_EXT_F) {
        return st_iss_require_floats(iss);
    }
    return csr != ST_CSR_SATP || passes_guard(iss, STATUS_TVM);
}

/* What the instruction reads, with the bits that the model does not know as the core has them. */
static struct st_partial read_csr(struct st_iss *iss, const struct st_iss_op *op)
{
    struct st_partial own = st_iss_read_csr(iss, op->csr);
    bool is_told = op->rd && st_iss_is_told(iss, ST_TOLD_RESULT) && !(iss->events & ST_DID_DOUBT);
    if (is_told && st_iss_learn_csr(iss, op->csr, iss->guide.result)) {
        iss->events |= own.known == UINT64_MAX ? 0 : ST_DID_LEARN;
        return st_known(iss->guide.result);
    }
    if (is_told) {
        return st_known(st_iss_expected_csr(iss, op->csr, iss->guide.result));
    }
    iss->events |= own.known == UINT64_MAX ? 0 : ST_DID_LACK_RESULT;
    return own;
}

static bool run_csr(struct st_iss *iss, const struct st_iss_op *op)
{
    bool writes = st_op_writes_csr(op);
    if (!may_use_csr(iss, op->csr, writes)) {
        return false;
    }

    uint64_t operand = (iss->registers[op->rs1] | (uint64_t)op->immediate) & iss->xlen_mask;
    struct st_partial old = read_csr(iss, op);
    iss->registers[op->rd] = st_fill_sign(old.value, op->unused_bits);
    if (!writes) {
        return true;
    }

    struct st_partial written = {
        .value = op->operation == ST_OP_CSRRC ? old.value & ~operand : old.value | operand,
        .known = old.known | operand,
    };
    written = op->operation == ST_OP_CSRRW ? st_known(operand) : written;
    written.known = st_iss_knows(iss, op->rs1) ? written.known : 0;
    st_iss_write_csr(iss, op->csr, written);

    struct st_partial now = st_iss_read_csr(iss, op->csr);
    bool is_altered = (old.value ^ now.value) & old.known & now.known & iss->xlen_mask;
    iss->events |= is_altered ? ST_DID_ALTER_CSR : 0;
    return true;
}

/* Under an operating system or a debugger, the core shows the call and then what follows it. */
static bool is_served_outside(const struct st_iss *iss, const struct st_iss_op *op)
{
    enum {
        SEMIHOSTING_ENTRY = 0x01f01013, /* slli x0, x0, 31 */
    };
    uint8_t before[4];
    if (!st_iss_is_told(iss, ST_TOLD_NEXT_PC) || st_iss_is_told(iss, ST_TOLD_TRAP) ||
        iss->guide.next_pc != iss->pc + op->size) {
        return false;
    }
    if (op->operation == ST_OP_ECALL) {
        return !iss->csrs[CSR_MTVEC].known && !iss->csrs[CSR_STVEC].known;
    }
    return st_ram_read(iss->ram, iss->pc - sizeof before, before, sizeof before) &&
           st_load32(before, false) == SEMIHOSTING_ENTRY;
}

static bool call_environment(struct st_iss *iss, const struct st_iss_op *op)
{
    if (is_served_outside(iss, op)) {
        if (!iss->on_host_call || !iss->on_host_call(iss->context, iss)) {
            iss->unknown |= (uint64_t)3 << ST_RV_A0;
            st_ram_forget_all(iss->ram);
        }
        return true;
    }
    if (op->operation == ST_OP_EBREAK) {
        return st_iss_raise(iss, ST_BREAKPOINT, iss->pc);
    }

    unsigned cause = ST_ECALL + iss->privilege;
    if (iss->is_privilege_unknown) {
        bool is_told = st_iss_is_told(iss, ST_TOLD_CAUSE) && iss->guide.cause - ST_ECALL <= 3;
        cause = is_told ? (unsigned)iss->guide.cause : cause;
        iss->events |= is_told ? 0 : ST_DID_GUESS_CAUSE;
    }
    return st_iss_raise(iss, cause, 0);
}

static bool run_mret(struct st_iss *iss)
{
    if (!st_iss_require_privilege(iss, ST_MACHINE_MODE)) {
        return false;
    }
    bool stays = (iss->csrs[ST_CSR_MSTATUS].value & STATUS_MPP) == STATUS_MPP;
    return iss->may_enter_guest && !stays ? stop(iss)
                                          : st_iss_return_from_trap(iss, ST_MACHINE_MODE);
}

/* Below machine mode it may trap, or end at once as if an interrupt had come. */
static bool run_wfi(struct st_iss *iss)
{
    struct st_partial status = iss->csrs[ST_CSR_MSTATUS];
    bool may_trap = iss->privilege == ST_USER_MODE || iss->is_privilege_unknown ||
                    (iss->privilege == ST_SUPERVISOR_MODE && st_may_be_set(status, STATUS_TW));
    return !may_trap ||
           st_iss_may_refuse(iss, iss->privilege == ST_USER_MODE || status.value & STATUS_TW);
}

static bool run_sfence(struct st_iss *iss, const struct st_iss_op *op)
{
    if (!st_iss_require_privilege(iss, ST_SUPERVISOR_MODE) || !passes_guard(iss, STATUS_TVM)) {
        return false;
    }
    st_iss_fence_tables(iss, op);
    return true;
}

bool st_iss_run_system(struct st_iss *iss, const struct st_iss_op *op)
{
    switch (op->operation) {
    case ST_OP_ILLEGAL:
        return st_iss_raise_illegal(iss);
    case ST_OP_UNKNOWN:
        return st_iss_may_refuse(iss, iss->isa.is_complete) && stop(iss);
    case ST_OP_FENCE_I:
        st_ram_fence_code(iss->ram);
        return true;
    case ST_OP_FENCE:
        return true;
    case ST_OP_ECALL:
    case ST_OP_EBREAK:
        return call_environment(iss, op);
    case ST_OP_MRET:
        return run_mret(iss);
    case ST_OP_SRET:
        return st_iss_require_privilege(iss, ST_SUPERVISOR_MODE) && passes_guard(iss, STATUS_TSR) &&
               st_iss_return_from_trap(iss, ST_SUPERVISOR_MODE);
    case ST_OP_WFI:
        return run_wfi(iss);
    case ST_OP_SFENCE_VMA:
        return run_sfence(iss, op);
    case ST_OP_SFENCE_INVAL:
        return st_iss_require_privilege(iss, ST_SUPERVISOR_MODE);
    default:
        return run_csr(iss, op);
    }
}

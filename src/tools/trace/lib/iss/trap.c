/* Taking traps, and returning from them (privileged specification, 3.1.6 to 3.1.16 and 3.3.2). */
#include "tools/trace/lib/iss/internal.h"

#define VECTOR_MODE 3
#define VECTORED 1
#define CLIC_MODE 2
#define VECTORS 64
#define STANDARD_INTERRUPTS 16 /* the later ones are the platform's */
#define FIRST_NON_MASKABLE 31  /* as on Ibex; other cores have higher numbers for that */

/* What a privilege level that takes traps has for that. */
struct trap_level {
    enum st_privilege privilege;
    unsigned tvec;
    unsigned epc;
    unsigned cause;
    unsigned tval;
    uint64_t enable;
    uint64_t previous_enable;
    uint64_t previous_privilege;
};

static const struct trap_level machine = {
    .privilege = ST_MACHINE_MODE,
    .tvec = CSR_MTVEC,
    .epc = CSR_MEPC,
    .cause = ST_CSR_MCAUSE,
    .tval = ST_CSR_MTVAL,
    .enable = STATUS_MIE,
    .previous_enable = STATUS_MPIE,
    .previous_privilege = STATUS_MPP,
};

static const struct trap_level supervisor = {
    .privilege = ST_SUPERVISOR_MODE,
    .tvec = CSR_STVEC,
    .epc = CSR_SEPC,
    .cause = ST_CSR_SCAUSE,
    .tval = ST_CSR_STVAL,
    .enable = STATUS_SIE,
    .previous_enable = STATUS_SPIE,
    .previous_privilege = STATUS_SPP,
};

static bool may_be_below_machine(const struct st_iss *iss)
{
    return iss->privilege != ST_MACHINE_MODE || iss->is_privilege_unknown;
}

/* Whether the core may have this base. It may align it further than it was written. */
static bool may_be_base(struct st_partial tvec, uint64_t base)
{
    uint64_t dropped = (tvec.value ^ base) & ~(uint64_t)VECTOR_MODE;
    uint64_t below = ((uint64_t)1 << st_bit_width((uint8_t)dropped)) - 1;
    return !(base & VECTOR_MODE) && !(dropped & tvec.known) && !(base & below);
}

/* `cause` counts only for an interrupt, and may be ST_ANY_INTERRUPT. */
static bool leads_to(struct st_partial tvec, uint64_t pc, bool is_interrupt, uint64_t cause)
{
    if (!tvec.known || may_be_base(tvec, pc)) {
        bool is_vectored = st_knows_all(tvec, VECTOR_MODE) && tvec.value & VECTORED;
        return tvec.known && (!is_interrupt || !is_vectored || cause == 0);
    }
    for (uint64_t i = 1; is_interrupt && st_may_be_set(tvec, VECTORED) && i < VECTORS; i++) {
        if ((cause == i || cause == ST_ANY_INTERRUPT) && may_be_base(tvec, pc - 4 * i)) {
            return true;
        }
    }
    return false;
}

bool st_iss_is_handler(const struct st_iss *iss, uint64_t pc, bool is_interrupt)
{
    return leads_to(iss->csrs[CSR_MTVEC], pc, is_interrupt, ST_ANY_INTERRUPT) ||
           (may_be_below_machine(iss) &&
            leads_to(iss->csrs[CSR_STVEC], pc, is_interrupt, ST_ANY_INTERRUPT));
}

static uint64_t cause_for_vector(const struct st_iss *iss)
{
    return iss->events & ST_DID_GUESS_CAUSE ? ST_ANY_INTERRUPT : iss->trap.cause;
}

static bool core_went_to(const struct st_iss *iss, const struct trap_level *level)
{
    return st_iss_is_told(iss, ST_TOLD_NEXT_PC) &&
           leads_to(iss->csrs[level->tvec], iss->guide.next_pc, iss->trap.is_interrupt,
                    cause_for_vector(iss));
}

static const struct trap_level *choose_level(const struct st_iss *iss)
{
    if (!may_be_below_machine(iss)) {
        return &machine;
    }
    struct st_partial delegated = iss->csrs[iss->trap.is_interrupt ? CSR_MIDELEG : CSR_MEDELEG];
    uint64_t bit = iss->trap.cause < 64 ? (uint64_t)1 << iss->trap.cause : 0;
    const struct trap_level *own = delegated.value & bit ? &supervisor : &machine;
    bool is_sure = st_knows_all(delegated, bit) && !iss->is_privilege_unknown &&
                   !(iss->events & ST_DID_GUESS_CAUSE);
    if (is_sure || !st_iss_is_told(iss, ST_TOLD_NEXT_PC) || core_went_to(iss, own)) {
        return own;
    }

    const struct trap_level *other = own == &machine ? &supervisor : &machine;
    bool may_be_other = iss->csrs[own->tvec].known && !iss->csrs[other->tvec].known &&
                        iss->isa.present & ST_EXT_SUPERVISOR;
    return core_went_to(iss, other) || may_be_other ? other : own;
}

static void go_to_handler(struct st_iss *iss, const struct trap_level *level)
{
    struct st_partial *tvec = &iss->csrs[level->tvec];
    bool is_vectored = iss->trap.is_interrupt && (tvec->value & VECTOR_MODE) == VECTORED;
    uint64_t own = (tvec->value & ~(uint64_t)VECTOR_MODE) + (is_vectored ? 4 * iss->trap.cause : 0);
    iss->pc = core_went_to(iss, level) ? iss->guide.next_pc : own & iss->xlen_mask;

    /* A non-maskable interrupt goes wherever the core likes, as all do in the modes of a CLIC. */
    bool is_cores_own = iss->trap.is_interrupt && (cause_for_vector(iss) >= STANDARD_INTERRUPTS ||
                                                   tvec->value & tvec->known & CLIC_MODE);
    bool is_unknown = !tvec->known || (is_cores_own && !core_went_to(iss, level));
    iss->pc_state = iss->is_following && is_unknown ? ST_PC_UNKNOWN : ST_PC_KNOWN;
}

static struct st_partial cause_register(const struct st_iss *iss)
{
    uint64_t top = (uint64_t)1 << (iss->isa.xlen - 1);
    struct st_partial cause = st_known(iss->trap.cause | (iss->trap.is_interrupt ? top : 0));
    cause.known = iss->events & ST_DID_GUESS_CAUSE ? top : cause.known;
    return cause;
}

void st_iss_enter_trap(struct st_iss *iss)
{
    const struct trap_level *level = choose_level(iss);
    if (iss->events & ST_DID_GUESS_CAUSE && !iss->trap.is_interrupt) {
        iss->trap.tval.known = 0;
    }
    iss->has_unseen_trap = false;
    iss->trap.epc = iss->pc;
    iss->csrs[level->epc] = st_known(iss->pc);
    iss->csrs[level->epc].known = iss->pc_state == ST_PC_KNOWN ? UINT64_MAX : 0;
    iss->csrs[level->cause] = cause_register(iss);
    iss->csrs[level->tval] = iss->trap.tval;

    struct st_partial *status = &iss->csrs[ST_CSR_MSTATUS];
    struct st_partial privilege = {iss->privilege, iss->is_privilege_unknown ? 0 : UINT64_MAX};
    st_set_field(status, level->previous_privilege, privilege);
    st_set_field(status, level->previous_enable, st_get_field(*status, level->enable));
    st_set_field(status, level->enable, st_known(0));

    iss->privilege = level->privilege;
    iss->is_privilege_unknown = false;
    iss->events = (iss->events & ~(unsigned)(ST_DID_LOAD | ST_DID_STORE)) | ST_DID_TRAP;
    go_to_handler(iss, level);
    st_iss_refresh(iss);
}

bool st_iss_raise(struct st_iss *iss, unsigned cause, uint64_t tval)
{
    /* Paging cannot do without tval. For the rest, its ones may all read as zeros. */
    iss->trap = (struct st_iss_trap){.cause = cause, .tval = st_known(tval)};
    iss->trap.tval.known = cause >= ST_FETCH_PAGE_FAULT ? UINT64_MAX : ~tval;

    /* A core may keep a bad address as another bad one, and split a misaligned access anywhere. */
    bool is_of_data = cause == ST_LOAD_ACCESS_FAULT || cause == ST_STORE_ACCESS_FAULT ||
                      cause > ST_FETCH_PAGE_FAULT;
    bool is_split = is_of_data && iss->access.address % iss->access.size;
    if (st_fill_sign(tval, 64 - VIRTUAL_BITS) != tval || is_split) {
        iss->trap.tval.known = 0;
    }
    if (is_of_data && st_op_is_cache_block(iss->op)) {
        iss->trap.tval.known &= ~(uint64_t)(LARGEST_CACHE_BLOCK - 1); /* Spike gives the block's */
    }
    st_iss_enter_trap(iss);
    return false;
}

bool st_iss_raise_illegal(struct st_iss *iss)
{
    return st_iss_raise(iss, ST_ILLEGAL_INSTRUCTION, iss->op->bits);
}

bool st_iss_allows_tval(struct st_partial tval, uint64_t value)
{
    if (tval.known == ~tval.value) {
        return value == tval.value || value == 0;
    }
    return !((tval.value ^ value) & tval.known);
}

void st_iss_force_trap(struct st_iss *iss, uint64_t mcause)
{
    uint64_t top = (uint64_t)1 << (iss->isa.xlen - 1);
    iss->trap = (struct st_iss_trap){
        .cause = mcause & (top - 1), .tval = st_known(0), .is_interrupt = mcause & top};
    st_iss_enter_trap(iss);
}

void st_iss_forget_trap(struct st_iss *iss)
{
    const struct trap_level *const levels[] = {&machine, &supervisor};
    for (size_t i = 0; i < ST_COUNT(levels); i++) {
        const struct trap_level *level = levels[i];
        struct st_partial *status = &iss->csrs[ST_CSR_MSTATUS];
        iss->csrs[level->epc].known = 0;
        iss->csrs[level->cause].known = 0;
        iss->csrs[level->tval].known = 0;
        status->known &=
            ~(level->previous_enable | level->previous_privilege | (status->value & level->enable));
    }
    iss->is_privilege_unknown |= iss->privilege != ST_MACHINE_MODE;
    iss->privilege = ST_MACHINE_MODE;
    st_iss_refresh(iss);
}

/* A core that lacks the mode which MPP names stays in machine mode. */
static void enter_privilege(struct st_iss *iss, struct st_partial privilege, uint64_t mask)
{
    bool is_sure = st_iss_has_mode(iss, privilege.value) && st_knows_all(privilege, mask);
    iss->is_privilege_unknown = iss->is_following && !is_sure;
    iss->privilege =
        iss->is_privilege_unknown ? ST_MACHINE_MODE : (enum st_privilege)privilege.value;
}

bool st_iss_return_from_trap(struct st_iss *iss, enum st_privilege from)
{
    const struct trap_level *level = from == ST_MACHINE_MODE ? &machine : &supervisor;
    struct st_partial *status = &iss->csrs[ST_CSR_MSTATUS];
    struct st_partial old = *status;
    uint64_t mask = level->previous_privilege;
    enter_privilege(iss, st_get_field(*status, mask), st_field_of(mask, mask));

    st_set_field(status, mask, st_known(ST_USER_MODE));
    st_set_field(status, level->enable, st_get_field(*status, level->previous_enable));
    st_set_field(status, level->previous_enable, st_known(1));
    if ((old.value ^ status->value) & old.known & status->known & ~mask) {
        iss->events |= ST_DID_ALTER_CSR;
    }
    if (iss->privilege != ST_MACHINE_MODE || iss->is_privilege_unknown) {
        /* Before version 1.12, MPRV stayed set. */
        status->known &= ~(status->value & STATUS_MPRV);
        status->value &= ~(uint64_t)STATUS_MPRV;
    }

    struct st_partial epc = st_iss_read_csr(iss, level->epc);
    iss->pc = (epc.value & ~(uint64_t)1) - iss->op->size;
    if (iss->is_following && !st_knows_all(epc, iss->xlen_mask & ~(uint64_t)1)) {
        iss->pc_state = ST_PC_UNKNOWN;
    }
    iss->has_reservation &= iss->is_following; /* a core may keep it */
    st_iss_refresh(iss);
    return true;
}

/* The interrupts that the privilege and the global enable bits may let through. */
static uint64_t unmasked_interrupts(const struct st_iss *iss, struct st_partial delegated,
                                    struct st_partial status)
{
    bool to_machine = may_be_below_machine(iss) || st_may_be_set(status, STATUS_MIE);
    bool to_supervisor =
        iss->privilege == ST_USER_MODE || iss->is_privilege_unknown ||
        (iss->privilege == ST_SUPERVISOR_MODE && st_may_be_set(status, STATUS_SIE));
    return (to_machine ? ~(delegated.value & delegated.known) : 0) |
           (to_supervisor ? delegated.value | ~delegated.known : 0);
}

bool st_iss_may_interrupt(const struct st_iss *iss, uint64_t cause)
{
    if (cause >= FIRST_NON_MASKABLE && cause != ST_ANY_INTERRUPT) {
        return true;
    }
    uint64_t wanted = cause == ST_ANY_INTERRUPT ? iss->xlen_mask : (uint64_t)1 << cause;
    uint64_t unmasked = unmasked_interrupts(iss, iss->csrs[CSR_MIDELEG], iss->csrs[ST_CSR_MSTATUS]);
    if (cause >= STANDARD_INTERRUPTS && cause != ST_ANY_INTERRUPT) {
        return wanted & unmasked; /* an interrupt controller may have the enable bit */
    }
    return st_may_be_set(iss->csrs[CSR_MIE], wanted & unmasked);
}

void st_iss_poll_interrupts(struct st_iss *iss)
{
    static const uint8_t by_priority[] = {11, 3, 7, 9, 1, 5};
    uint64_t delegated = iss->csrs[CSR_MIDELEG].value;
    uint64_t due =
        iss->csrs[ST_CSR_MIP].value & iss->csrs[CSR_MIE].value &
        unmasked_interrupts(iss, st_known(delegated), st_known(iss->csrs[ST_CSR_MSTATUS].value));
    due = due & ~delegated ?: due;

    iss->may_have_interrupt = false;
    for (size_t i = 0; i < ST_COUNT(by_priority); i++) {
        if (due >> by_priority[i] & 1) {
            st_iss_force_trap(iss, (uint64_t)1 << (iss->isa.xlen - 1) | by_priority[i]);
            return;
        }
    }
}

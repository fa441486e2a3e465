/*
 * What the CSRs hold. Most fields are WARL: a core may keep any legal value in place of the one
 * that was written. So a write leaves each such bit unknown, until the core shows it.
 */
#include "tools/trace/lib/iss/internal.h"

#define ALL UINT64_MAX
#define SUPERVISOR_INTERRUPTS 0x222
#define INTERRUPTS 0xaaa
#define SOFTWARE_INTERRUPT 0x2
#define DELEGABLE_EXCEPTIONS 0xb3ff
#define COUNTERS 32
#define CAUSE_CODES 0xf
#define ENVCFG_FIELDS 0xf1 /* FIOM, CBIE, CBCFE and CBZE */

/* Of satp: the mode, and a root within the first 4 GiB. */
#define SV32_KEPT 0x800fffffU
#define SV39_KEPT 0xf0000000000fffffU

#define STATUS_XLENS ((uint64_t)0xa << 32) /* UXL and SXL, both 64 */
#define STATUS_MPV ((uint64_t)1 << 39)
#define SUPERVISOR_STATUS (STATUS_SIE | STATUS_SPIE | STATUS_SPP)
#define MACHINE_STATUS (STATUS_MIE | STATUS_MPIE | STATUS_MPP | STATUS_MPRV)
#define TRAPPING_STATUS (STATUS_TVM | STATUS_TW | STATUS_TSR)
#define WRITABLE_STATUS                                                                            \
    (SUPERVISOR_STATUS | MACHINE_STATUS | TRAPPING_STATUS | STATUS_FS | STATUS_SUM | STATUS_MXR)
#define HIDDEN_STATUS                                                                              \
    (MACHINE_STATUS | TRAPPING_STATUS | (uint64_t)0x7fc << 32) /* from sstatus                     \
                                                                */

enum {
    OPTIONAL = 1 << 0,
    VOLATILE = 1 << 1, /* it changes by itself */
    HOLDS_ADDRESS = 1 << 2,
    ONLY_RV32 = 1 << 3,
};

struct csr_row {
    uint16_t first;
    uint8_t count;
    uint8_t flags;
    uint32_t needs;
    uint64_t writable; /* in the model */
    uint64_t kept;     /* on every core; in the other writable bits, only a 0 is sure to stay */
};

static const struct csr_row rows[] = {
    {ST_CSR_MSTATUS, 1, 0, 0, WRITABLE_STATUS, STATUS_MIE | STATUS_MPIE},
    {CSR_MEPC, 1, HOLDS_ADDRESS, 0, ALL - 1, ALL},
    {ST_CSR_MCAUSE, 1, 0, 0, ALL, CAUSE_CODES},
    {ST_CSR_MTVAL, 1, HOLDS_ADDRESS, 0, ALL},
    {CSR_MSCRATCH, 1, 0, 0, ALL, ALL},
    {CSR_MTVEC, 1, HOLDS_ADDRESS, 0, ALL - 2, ALL - UINT8_MAX},
    {CSR_MIE, 1, 0, 0, INTERRUPTS},
    {ST_CSR_MIP, 1, VOLATILE, 0, SUPERVISOR_INTERRUPTS},
    {CSR_MISA, 1},
    {ST_CSR_FFLAGS, 3, 0, ST_EXT_F, UINT8_MAX, UINT8_MAX},

    {CSR_SSTATUS, 1, 0, ST_EXT_SUPERVISOR},
    {CSR_SIE, 1, 0, ST_EXT_SUPERVISOR},
    {ST_CSR_SIP, 1, VOLATILE, ST_EXT_SUPERVISOR},
    {CSR_SEPC, 1, HOLDS_ADDRESS, ST_EXT_SUPERVISOR, ALL - 1, ALL},
    {ST_CSR_SCAUSE, 1, 0, ST_EXT_SUPERVISOR, ALL, CAUSE_CODES},
    {ST_CSR_STVAL, 1, HOLDS_ADDRESS, ST_EXT_SUPERVISOR, ALL},
    {CSR_SSCRATCH, 1, 0, ST_EXT_SUPERVISOR, ALL, ALL},
    {CSR_STVEC, 1, HOLDS_ADDRESS, ST_EXT_SUPERVISOR, ALL - 2, ALL - UINT8_MAX},
    {ST_CSR_SATP, 1, OPTIONAL, 0, ALL},
    {CSR_SCOUNTEREN, 1, OPTIONAL, 0, UINT32_MAX},
    {CSR_SENVCFG, 1, OPTIONAL, 0, ENVCFG_FIELDS},
    {CSR_MEDELEG, 1, OPTIONAL, 0, DELEGABLE_EXCEPTIONS},
    {CSR_MIDELEG, 1, OPTIONAL, 0, SUPERVISOR_INTERRUPTS},
    {CSR_MCOUNTEREN, 1, OPTIONAL, 0, UINT32_MAX},
    {CSR_MENVCFG, 1, OPTIONAL, 0, ENVCFG_FIELDS},
    {CSR_MENVCFGH, 1, OPTIONAL | ONLY_RV32},
    {CSR_MSTATUSH, 1, OPTIONAL | ONLY_RV32 | VOLATILE},
    {CSR_PMPCFG, 4, OPTIONAL, 0, ALL},
    {CSR_PMPCFG + 4, 12, OPTIONAL},
    {CSR_PMPADDR, 16, OPTIONAL, 0, ALL >> 10},
    {CSR_PMPADDR + 16, PMP_ENTRIES - 16, OPTIONAL},

    {CSR_MCYCLE, 1, OPTIONAL | VOLATILE},
    {CSR_MINSTRET, COUNTERS - 2, OPTIONAL | VOLATILE},
    {CSR_CYCLE, COUNTERS, OPTIONAL | VOLATILE},
    {CSR_MCYCLE + CSR_HIGH_HALF, 1, OPTIONAL | VOLATILE | ONLY_RV32},
    {CSR_MINSTRET + CSR_HIGH_HALF, COUNTERS - 2, OPTIONAL | VOLATILE | ONLY_RV32},
    {CSR_CYCLE + CSR_HIGH_HALF, COUNTERS, OPTIONAL | VOLATILE | ONLY_RV32},
    {CSR_MCOUNTINHIBIT, 1, OPTIONAL},
    {CSR_MCOUNTINHIBIT + 3, COUNTERS - 3, OPTIONAL | VOLATILE},
    {CSR_TSELECT, 4, OPTIONAL | VOLATILE},
    {CSR_MVENDORID, 5, OPTIONAL},
};

static const struct csr_row foreign = {.flags = OPTIONAL | VOLATILE};

static const struct csr_row *row_of(const struct st_iss *iss, unsigned csr)
{
    bool is_odd_pmpcfg = csr >= CSR_PMPCFG && csr < CSR_PMPADDR && csr % 2;
    for (size_t i = 0; i < ST_COUNT(rows); i++) {
        if (csr - rows[i].first < rows[i].count) {
            bool is_rv32 = rows[i].flags & ONLY_RV32 || is_odd_pmpcfg;
            return is_rv32 && iss->isa.xlen != 32 ? &foreign : &rows[i];
        }
    }
    return &foreign;
}

enum st_csr_presence st_iss_find_csr(const struct st_iss *iss, unsigned csr, uint32_t *needs)
{
    const struct csr_row *row = row_of(iss, csr);
    *needs = row->needs;
    return row == &foreign         ? ST_CSR_FOREIGN
           : row->flags & OPTIONAL ? ST_CSR_OPTIONAL
                                   : ST_CSR_REQUIRED;
}

/* Some CSRs show a part of another. */
struct csr_view {
    unsigned base;
    unsigned shift;
    uint64_t mask;   /* of the base */
    uint64_t unsure; /* bits that the core may show or hide */
};

static struct csr_view view_of(const struct st_iss *iss, unsigned csr)
{
    struct st_partial delegated = iss->csrs[CSR_MIDELEG];
    switch (csr) {
    case ST_CSR_FFLAGS:
        return (struct csr_view){ST_CSR_FCSR, 0, FCSR_FLAGS};
    case ST_CSR_FRM:
        return (struct csr_view){ST_CSR_FCSR, __builtin_ctz(FCSR_ROUNDING), FCSR_ROUNDING};
    case ST_CSR_FCSR:
        return (struct csr_view){ST_CSR_FCSR, 0, FCSR_ROUNDING | FCSR_FLAGS};
    case CSR_SSTATUS:
        return (struct csr_view){ST_CSR_MSTATUS, 0, ~HIDDEN_STATUS};
    case CSR_SIE:
    case ST_CSR_SIP:
        return (struct csr_view){csr + CSR_MIE - CSR_SIE, 0,
                                 delegated.value & SUPERVISOR_INTERRUPTS,
                                 ~delegated.known | (delegated.value & ~(uint64_t)INTERRUPTS)};
    default:
        return (struct csr_view){csr, 0, ALL};
    }
}

static bool is_counter(unsigned csr)
{
    return csr >> 8 == CSR_MCYCLE >> 8 || csr >> 8 == CSR_CYCLE >> 8;
}

/* Each instruction takes one cycle and one tick. The CSRs hold the distance from that count. */
static uint64_t read_counter(const struct st_iss *iss, unsigned csr)
{
    unsigned number = csr % COUNTERS;
    bool counts = number <= CSR_MINSTRET - CSR_MCYCLE;
    uint64_t count = counts ? iss->retired + iss->csrs[CSR_MCYCLE + number].value : 0;
    return csr & CSR_HIGH_HALF ? count >> 32 : count;
}

static void write_counter(struct st_iss *iss, unsigned csr, uint64_t value)
{
    unsigned low = csr & ~(unsigned)CSR_HIGH_HALF;
    struct st_partial count = {read_counter(iss, low)};
    st_set_field(&count, csr == low ? iss->xlen_mask : ~iss->xlen_mask, st_known(value));
    iss->csrs[low].value = count.value - (iss->retired + 1); /* the write itself does not count */
}

/* SD sums up whether any state is dirty. */
static struct st_partial with_summary(const struct st_iss *iss, struct st_partial status)
{
    static const uint64_t fields[] = {STATUS_FS, STATUS_VS, STATUS_XS};
    struct st_partial summary = st_known(0);
    for (size_t i = 0; i < ST_COUNT(fields); i++) {
        summary.value |= (status.value & fields[i]) == fields[i];
        summary.known &= st_knows_all(status, fields[i]);
    }
    st_set_field(&status, (uint64_t)1 << (iss->isa.xlen - 1), summary);
    return status;
}

struct st_partial st_iss_read_csr(const struct st_iss *iss, unsigned csr)
{
    struct csr_view view = view_of(iss, csr);
    struct st_partial whole = iss->csrs[view.base];
    if (view.base == ST_CSR_MSTATUS) {
        whole = with_summary(iss, whole);
        if (!st_iss_has_mode(iss, st_field_of(whole.value, STATUS_MPP))) {
            whole.known &= ~(uint64_t)STATUS_MPP;
        }
    } else if (is_counter(csr)) {
        whole.value = read_counter(iss, csr);
    } else if ((csr == CSR_MEPC || csr == CSR_SEPC) && !(iss->isa.present & ST_EXT_C)) {
        whole.known &= ~(whole.value & 2);
        whole.value &= iss->isa.by_default & ST_EXT_C ? ALL : ~(uint64_t)2;
    }

    uint64_t unknown = ((~whole.known & view.mask) | view.unsure) >> view.shift;
    return (struct st_partial){
        .value = (whole.value & view.mask) >> view.shift & iss->xlen_mask,
        .known = ~((row_of(iss, csr)->flags & VOLATILE ? ALL : unknown) & iss->xlen_mask),
    };
}

/* The model's own result, for fields that do not take every value. Returns what is unsure of it. */
static uint64_t legalize_status(struct st_iss *iss, struct st_partial old, uint64_t *value)
{
    uint64_t unsure = 0;
    if (st_field_of(*value, STATUS_MPP) == ST_RESERVED_MODE) {
        *value &= ~(uint64_t)STATUS_MPP;
        unsure = STATUS_MPP;
    }
    if (!(iss->isa.by_default & ST_EXT_F)) {
        *value &= ~(uint64_t)STATUS_FS;
        unsure |= STATUS_FS;
    }
    if ((*value ^ old.value) & STATUS_FS && *value & STATUS_FS) {
        unsure |= STATUS_FS; /* a core may know only Off and Dirty */
    }
    iss->may_enter_guest = *value & STATUS_MPV && iss->is_following && !iss->isa.is_complete;
    return unsure;
}

/* A core ignores the whole write if it lacks the mode. */
static uint64_t legalize_satp(struct st_iss *iss, struct st_partial old, uint64_t *value)
{
    struct st_page_tables tables;
    iss->earlier_satp = old.value;
    if (!st_rv_tables_of(*value, iss->isa.xlen, &tables)) {
        *value = old.value;
        return ~old.known;
    }
    if (iss->is_following && *value != old.value) {
        st_iss_keep_old_satp(iss, old);
    }
    if (!old.known && iss->is_following && iss->is_privilege_unknown) {
        st_ram_forget_all(iss->ram); /* it was learned under addresses that were not physical */
    }
    return 0;
}

static uint64_t legalize(struct st_iss *iss, unsigned csr, struct st_partial old, uint64_t *value)
{
    if (csr == ST_CSR_MSTATUS) {
        return legalize_status(iss, old, value);
    }
    if (csr == ST_CSR_SATP) {
        return legalize_satp(iss, old, value);
    }
    if (csr >= CSR_PMPCFG && csr < CSR_PMPADDR + PMP_ENTRIES) {
        uint64_t written = *value;
        uint64_t locked = st_pmp_legalize(iss, csr, value);
        *value = (*value & ~locked) | (old.value & locked);
        return (locked & ~old.known) | ((written ^ *value) & ~locked ? ALL : 0) |
               (csr >= CSR_PMPADDR ? PMP_GRAIN : 0);
    }
    if (csr == CSR_MISA && iss->is_following && *value != old.value) {
        iss->may_change_isa = true;
        iss->isa.present = iss->isa.absent = 0;
    }
    return csr == CSR_MTVEC || csr == CSR_STVEC ? 3 : 0; /* the mode may be wired to either */
}

static uint64_t kept_bits(const struct st_iss *iss, const struct csr_row *row)
{
    if (row->first == ST_CSR_MSTATUS) {
        return row->kept | STATUS_MPP |
               (iss->isa.present & ST_EXT_SUPERVISOR ? SUPERVISOR_STATUS : 0);
    }
    if (row->first == ST_CSR_SATP) {
        return iss->isa.xlen == 32 ? SV32_KEPT : SV39_KEPT;
    }
    return row->kept;
}

static void write_base(struct st_iss *iss, unsigned csr, uint64_t value)
{
    const struct csr_row *row = row_of(iss, csr);
    struct st_partial old = iss->csrs[csr];
    uint64_t unsure = legalize(iss, csr, old, &value);
    if (row->flags & HOLDS_ADDRESS && st_fill_sign(value, 64 - VIRTUAL_BITS) != value) {
        unsure |= ALL << VIRTUAL_BITS;
    }

    uint64_t changed = (value ^ old.value) | ~old.known;
    uint64_t sure = row->writable & (kept_bits(iss, row) | ~value);
    iss->csrs[csr] = (struct st_partial){
        .value = (old.value & ~row->writable) | (value & row->writable),
        .known = ~((changed & ~sure) | unsure),
    };
}

static bool changes_translation(unsigned csr)
{
    return csr == ST_CSR_SATP || (csr >= CSR_PMPCFG && csr < CSR_PMPADDR + PMP_ENTRIES);
}

static void note_change(struct st_iss *iss, unsigned csr)
{
    if (changes_translation(csr)) {
        st_iss_flush_tlb(iss);
    }
    st_iss_refresh(iss);
}

void st_iss_write_csr(struct st_iss *iss, unsigned csr, struct st_partial written)
{
    struct csr_view view = view_of(iss, csr);
    struct st_partial old = iss->csrs[view.base];
    uint64_t value = written.known ? written.value : st_iss_read_csr(iss, csr).value;
    uint64_t mask = csr == ST_CSR_SIP ? view.mask & SOFTWARE_INTERRUPT : view.mask;
    if (is_counter(csr) && row_of(iss, csr) != &foreign) {
        write_counter(iss, csr, value);
    } else {
        write_base(iss, view.base, (old.value & ~mask) | (value << view.shift & mask));
        struct st_partial *base = &iss->csrs[view.base];
        base->known &= written.known << view.shift;
        base->known = ((base->known & mask) | (old.known & ~mask)) & ~view.unsure;
    }
    if (!written.known) {
        st_iss_forget_csr(iss, csr);
    }

    bool is_trigger = csr > CSR_TSELECT && row_of(iss, csr)->first == CSR_TSELECT;
    iss->has_other_guards |=
        (value || !written.known) && (is_trigger || row_of(iss, csr) == &foreign);
    if (view.base == ST_CSR_FCSR) {
        struct st_partial fcsr = iss->csrs[ST_CSR_FCSR];
        st_iss_dirty_floats(iss, !iss->is_following ||
                                     (fcsr.value ^ old.value) & fcsr.known & old.known);
    }
    note_change(iss, csr);
}

/* What a CSR's value shows of the core. */
static void draw_conclusions(struct st_iss *iss, unsigned csr, uint64_t value)
{
    if (csr == CSR_MISA) {
        iss->isa.present |= (value >> ('s' - 'a') & 1 ? ST_EXT_SUPERVISOR : 0) |
                            (value >> ('u' - 'a') & 1 ? ST_EXT_USER : 0);
    } else if (csr >= CSR_PMPCFG && csr < CSR_PMPADDR && value) {
        iss->isa.present |= ST_EXT_PMP;
    } else if ((csr == ST_CSR_MCAUSE || csr == ST_CSR_SCAUSE) && iss->has_unseen_trap &&
               (value == ST_STORE_ACCESS_FAULT || value == ST_STORE_PAGE_FAULT)) {
        st_ram_forget_all(iss->ram); /* a part of that store may have been carried out */
    }
}

bool st_iss_learn_csr(struct st_iss *iss, unsigned csr, uint64_t value)
{
    struct st_partial own = st_iss_read_csr(iss, csr);
    struct csr_view view = view_of(iss, csr);
    struct st_partial *base = &iss->csrs[view.base];
    if (csr == ST_CSR_SATP && value == iss->earlier_satp && (value ^ own.value) >> 31) {
        *base = own = st_known(value); /* the core lacks the mode */
    }
    iss->earlier_satp = csr == ST_CSR_SATP ? value : iss->earlier_satp;
    if (csr == ST_CSR_MTVAL || csr == ST_CSR_STVAL ? !st_iss_allows_tval(*base, value)
                                                   : (own.value ^ value) & own.known) {
        return false;
    }
    if (own.known == ALL || row_of(iss, csr)->flags & VOLATILE) {
        return true;
    }

    if (csr == ST_CSR_SATP && !base->known && value) {
        st_ram_forget_all(iss->ram);
    }
    uint64_t learned = ~own.known << view.shift & view.mask & ~view.unsure;
    base->value = (base->value & ~learned) | (value << view.shift & learned);
    base->known |= learned;
    draw_conclusions(iss, csr, value);
    note_change(iss, csr);
    return true;
}

uint64_t st_iss_expected_csr(const struct st_iss *iss, unsigned csr, uint64_t value)
{
    struct st_partial own = st_iss_read_csr(iss, csr);
    bool is_tval = csr == ST_CSR_MTVAL || csr == ST_CSR_STVAL;
    return is_tval ? own.value : (own.value & own.known) | (value & ~own.known);
}

void st_iss_forget_csr(struct st_iss *iss, unsigned csr)
{
    struct csr_view view = view_of(iss, csr);
    iss->csrs[view.base].known &= ~(view.mask | view.unsure);
    if (csr == ST_CSR_SATP) {
        iss->csrs[csr].value = iss->xlen_mask; /* so paging may be on */
    } else if (changes_translation(csr)) {
        iss->has_other_guards = true;
    }
    note_change(iss, csr);
}

void st_iss_set_csr(struct st_iss *iss, unsigned csr, uint64_t value)
{
    struct csr_view view = view_of(iss, csr);
    struct st_partial *base = &iss->csrs[view.base];
    base->value = (base->value & ~view.mask) | (value << view.shift & view.mask & iss->xlen_mask);
    base->known |= view.mask;
    note_change(iss, csr);
}

void st_iss_reset_csrs(struct st_iss *iss)
{
    iss->csrs[CSR_MISA].value = st_isa_misa(&iss->isa);
    iss->csrs[ST_CSR_MSTATUS] = (struct st_partial){
        .value = iss->isa.xlen == 64 ? STATUS_XLENS : 0,
        .known = STATUS_MIE | STATUS_MPRV,
    };

    /* Nothing demands this, but programs rely on it. */
    iss->csrs[ST_CSR_FCSR].known = FCSR_ROUNDING;
}

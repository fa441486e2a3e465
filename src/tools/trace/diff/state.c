#include "tools/trace/diff/state.h"

#include "base/must.h"

#define LOOKAHEAD_INSTRUCTIONS 8192
#define FFLAGS_BITS 5

#define BIT(kind) (1U << ST_RECORDS_##kind)

unsigned st_csr_family(unsigned csr)
{
    enum {
        VXSAT = 0x009,
        VXRM = 0x00a,
        VCSR = 0x00f,
        SSTATUS = 0x100,
        SIE = 0x104,
        VIRTUAL = 0x200, /* in a guest, these stand in for the supervisor's */
        MIE = 0x304,
        MSTATUSH = 0x310,
        HIE = 0x604,
    };
    csr -= csr >> 8 == VIRTUAL >> 8 ? VIRTUAL - SSTATUS : 0;
    switch (csr) {
    case ST_CSR_FFLAGS:
    case ST_CSR_FRM:
        return ST_CSR_FCSR;
    case VXSAT:
    case VXRM:
        return VCSR;
    case SSTATUS:
    case MSTATUSH:
        return ST_CSR_MSTATUS;
    case SIE:
    case HIE:
        return MIE;
    default:
        return csr;
    }
}

enum st_record_kind st_kind_of_write(uint32_t reg, uint32_t bits)
{
    if (!st_is_csr(reg)) {
        return reg < ST_FIRST_FLOAT ? ST_RECORDS_INTEGERS
               : reg < ST_FIRST_CSR ? ST_RECORDS_FLOATS
                                    : ST_RECORDS_VECTORS;
    }
    if (st_rv_major(bits) == ST_RV_MAJOR_SYSTEM && (bits >> 12 & 3) != 0) {
        return ST_RECORDS_CSRS;
    }
    return reg == ST_FIRST_CSR + ST_CSR_FFLAGS ? ST_RECORDS_FFLAGS : ST_RECORDS_IMPLICIT_CSRS;
}

static ST_NOINLINE unsigned apply_other(struct st_log_state *state, const struct st_write *write,
                                        uint32_t bits)
{
    uint32_t reg = write->reg;
    if (reg == ST_RV_ZERO || reg == ST_HIGHER_BITS) {
        return 0;
    }
    state->values[reg] = write->value;
    if (reg == ST_PRIVILEGE) {
        state->fields |= ST_FIELD_PRIVILEGE;
        return 0;
    }
    if (reg == ST_FIRST_CSR + ST_CSR_FCSR) {
        state->values[ST_FIRST_CSR + ST_CSR_FFLAGS] = write->value % (1U << FFLAGS_BITS);
        state->values[ST_FIRST_CSR + ST_CSR_FRM] = write->value >> FFLAGS_BITS;
    }
    state->knows_status |= reg == ST_FIRST_CSR + ST_CSR_MSTATUS;
    state->fields |= st_field_of_register(reg);
    return 1U << st_kind_of_write(reg, bits);
}

unsigned st_state_apply(struct st_log_state *state, const struct st_diff_step *step, unsigned xlen)
{
    unsigned shown = 0;
    for (uint32_t i = 0; i < step->write_count; i++) {
        const struct st_write *write = &step->writes[i];
        if (ST_UNLIKELY(write->reg - 1 >= ST_FIRST_FLOAT - 1)) {
            shown |= apply_other(state, write, step->bits);
            continue;
        }
        uint64_t value = st_rv_wrap(write->value, xlen);
        shown |= BIT(INTEGERS) | (value == state->values[write->reg] ? BIT(REWRITES) : 0);
        state->values[write->reg] = value;
        state->known |= 1U << write->reg;
        state->fields |= ST_FIELD_REGISTERS;
    }
    for (uint32_t i = 0; i < step->access_count; i++) {
        const struct st_access *access = &step->accesses[i];
        shown |= access->is_device ? 0 : 1U << access->op;
        state->fields |=
            ST_FIELD_ACCESSES | (access->has_value ? st_field_of_values(access->op) : 0);
    }
    if (ST_UNLIKELY(step->trap)) {
        shown |= step->trap->has_tval ? BIT(TVAL) : 0;
        state->fields |= (step->trap->has_cause ? ST_FIELD_TRAP_CAUSES : 0) |
                         (step->trap->has_tval ? ST_FIELD_TRAP_VALUES : 0);
        state->knows_status = false;
    }
    state->records |= shown;
    return shown;
}

/* How many of a log's next instructions show each kind. */
struct record_counts {
    size_t counts[ST_RECORD_KINDS];
    unsigned records;
    bool is_whole;
};

static void count_records(struct st_log_state *scratch, struct st_diff_input *side,
                          struct record_counts *seen)
{
    unsigned xlen = st_trace_facts(side->reader)->xlen;
    const struct st_diff_step *step = NULL;
    for (size_t i = 0; i < LOOKAHEAD_INSTRUCTIONS && (step = st_diff_input_peek(side, i)); i++) {
        for (unsigned shown = st_state_apply(scratch, step, xlen); shown; shown &= shown - 1) {
            seen->counts[__builtin_ctz(shown)]++;
        }
    }
    seen->records = scratch->records;
    seen->is_whole = !step;
}

/* No writer of these formats is known to record the one kind and not the other. */
static unsigned implied_by(unsigned records, const char *format)
{
    bool is_ours = strcmp(format, "symtrail") == 0;
    bool has_csrs = records & (BIT(IMPLICIT_CSRS) | (is_ours ? 0 : BIT(CSRS)));
    return (records & BIT(LOADS) ? BIT(STORES) : 0) |
           (records & BIT(INTEGERS) && !is_ours ? BIT(REWRITES) : 0) |
           (records & BIT(IMPLICIT_CSRS) ? BIT(CSRS) : 0) | (has_csrs ? BIT(FFLAGS) : 0);
}

/*
 * A log that lacks a kind all through does not record it. But where the whole run has it just once,
 * and the format has a place for it, that one is missing. Not so for CSRs: many benches leave them
 * out, and many programs write only mtvec.
 */
static unsigned held_once(const struct record_counts *own, const struct record_counts *other,
                          const struct st_trace_facts *facts, bool is_same_format)
{
    unsigned once = 0;
    for (unsigned kind = 0; own->is_whole && other->is_whole && kind <= ST_RECORDS_TVAL; kind++) {
        once |= other->counts[kind] == 1 ? 1U << kind : 0;
    }
    const unsigned accesses = BIT(LOADS) | BIT(STORES);
    bool lacks_several = !(own->records & accesses) &&
                         other->counts[ST_RECORDS_LOADS] + other->counts[ST_RECORDS_STORES] > 1;
    return once & ((facts->has_accesses && !lacks_several ? accesses : 0) |
                   (facts->has_writes ? BIT(INTEGERS) : 0) |
                   (facts->has_writes && is_same_format ? BIT(FLOATS) | BIT(VECTORS) : 0) |
                   (is_same_format ? BIT(TVAL) : 0));
}

void st_states_look_ahead(struct st_log_state states[2], struct st_diff_input sides[2])
{
    struct st_log_state *scratch = st_xnew(struct st_log_state);
    struct record_counts seen[2] = {0};
    const struct st_trace_facts *facts[2];
    for (unsigned side = 0; side < 2; side++) {
        facts[side] = st_trace_facts(sides[side].reader);
        states[side].fields &= ST_FIELD_PRIVILEGE; /* of those before the start, only this lasts */
        *scratch = states[side];
        count_records(scratch, &sides[side], &seen[side]);
    }
    free(scratch);

    bool is_same_format = strcmp(facts[0]->format, facts[1]->format) == 0;
    for (unsigned side = 0; side < 2; side++) {
        unsigned records =
            seen[side].records | held_once(&seen[side], &seen[!side], facts[side], is_same_format);
        states[side].records = records | implied_by(records, facts[side]->format);
    }
}

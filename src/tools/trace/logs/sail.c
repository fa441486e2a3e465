/*
 * The Sail model's trace: a line for an instruction, and one for each thing that it does.
 *
 *   [4] [M]: 0x80000010 (0x00052283) lw t0, 0(a0)
 *   mem[R,0x80001000] -> 0x0000002A
 *   x5 <- 0x0000002A
 */
#include "arch/riscv/decode.h"
#include "arch/riscv/registers.h"
#include "tools/trace/logs/log.h"

enum {
    SEPC = 0x141,
    SCAUSE = 0x142,
    MEPC = 0x341,
    MCAUSE = 0x342,
};

struct sail {
    uint64_t pc; /* of the last instruction */
    struct st_rv_instruction op;
    bool takes_effects; /* the lines that come are that instruction's */
    bool is_paging;

    /* A trap takes several lines, and which depends on the flags. */
    bool is_in_trap;
    bool has_epc;
    struct st_trap trap;
};

struct sail_row {
    struct st_slice mode;
    uint64_t pc;
    uint64_t bits;
    size_t pc_digits;
};

static bool parse_row(struct st_slice line, struct sail_row *row)
{
    uint64_t step;
    if (!st_scan_literal(&line, "[") || !st_log_decimal(&line, &step) ||
        !st_scan_literal(&line, "]") || !st_log_word(&line, "[")) {
        return false;
    }
    row->mode = st_scan_until(&line, ']');
    row->pc_digits = st_scan_literal(&line, ":") ? st_log_hex(&line, &row->pc) : 0;
    return row->pc_digits >= 8 && st_log_word(&line, "(") && st_log_hex(&line, &row->bits) &&
           st_scan_literal(&line, ")");
}

static bool is_own(struct st_slice line)
{
    struct sail_row row;
    return parse_row(line, &row);
}

/* An interrupt whose epc is untold is left for the next pc to show. */
static void end_trap(struct st_log *log)
{
    struct sail *sail = log->state;
    if (sail->is_in_trap && sail->has_epc) {
        st_log_trap(log, 0, &sail->trap);
    }
    sail->is_in_trap = false;
}

static void read_instruction(struct st_log *log, const struct sail_row *row)
{
    struct sail *sail = log->state;
    end_trap(log);
    st_log_tell_xlen(log, row->pc_digits > 8 ? 64 : 32, true);
    st_log_ran(log, 0, row->pc, (uint32_t)row->bits, ST_LOG_IS_OPEN);
    st_log_privilege(log, 0, st_log_mode(row->mode));
    log->facts->spotty_fields |= ST_FIELD_CSRS;
    sail->pc = row->pc;
    sail->takes_effects = true;
    if (log->options->wants_accesses || log->options->wants_writes) {
        sail->op = st_rv_decode((uint32_t)row->bits, log->facts->xlen);
    }
}

/* `exc#0x02 at priv M with tval 0x0`, or with a name for the number, or `| tval=0x0`. */
static void read_trap(struct st_log *log, struct st_slice line)
{
    struct sail *sail = log->state;
    struct st_trap *trap = &sail->trap;
    end_trap(log);
    *trap = (struct st_trap){.is_interrupt = st_slice_starts(line, "int#")};
    st_scan_until(&line, '#');

    struct st_slice name = st_scan_word(&line);
    trap->has_cause = st_slice_starts(name, "0x") && st_scan_hex(&name, &trap->cause);
    trap->has_tval = !trap->is_interrupt && st_log_find(&line, "tval") &&
                     (st_scan_literal(&line, "=") || st_scan_literal(&line, " ")) &&
                     st_log_hex(&line, &trap->tval);
    bool is_of_fetch =
        st_slice_starts(name, "fetch-") || (trap->has_cause && st_log_is_fetch_fault(trap->cause));
    trap->epc = is_of_fetch ? trap->tval : sail->pc;
    sail->has_epc = !trap->is_interrupt;
    sail->is_in_trap = true;
    sail->takes_effects = false;
}

static void note_trap_csr(struct st_log *log, int csr, uint64_t value)
{
    struct sail *sail = log->state;
    if (csr == MEPC || csr == SEPC) {
        sail->trap.epc = value;
        sail->has_epc = true;
    } else if (csr == MCAUSE || csr == SCAUSE) {
        sail->trap.cause = value & st_rv_wrap(UINT64_MAX, log->facts->xlen) >> 1;
        sail->trap.has_cause = true;
    }
}

/* Versions differ in the implicit writes that they log, so only the CSR that is named counts. */
static bool read_csr(struct st_log *log, struct st_slice line)
{
    struct sail *sail = log->state;
    int csr = st_rv_find_csr(st_scan_word(&line));
    uint64_t value;
    if (!st_log_find(&line, "<-")) {
        return st_log_find(&line, "->");
    }
    size_t digits = st_log_hex(&line, &value);
    if (!digits || st_log_is_cut(log, line, digits < log->facts->xlen / 4)) {
        return false;
    }

    if (sail->is_in_trap) {
        note_trap_csr(log, csr, value);
    } else if (sail->takes_effects && sail->op.has_csr && sail->op.csr == csr) {
        st_log_write(log, ST_FIRST_CSR + (uint32_t)csr, value);
    }
    if (csr == ST_CSR_SATP) {
        sail->is_paging = value >> (log->facts->xlen - 1);
    }
    return true;
}

/* With paging, addresses are physical and the page walker's accesses are among them. */
static bool read_access(struct st_log *log, struct st_slice line)
{
    const struct sail *sail = log->state;
    struct st_slice type = st_scan_until(&line, ',');
    struct st_access access = {0};
    if (!st_log_hex(&line, &access.address) || !st_scan_literal(&line, "]")) {
        return false;
    }
    access.op = st_log_word(&line, "<-") ? ST_STORE : ST_LOAD;
    if (access.op == ST_LOAD && !st_log_word(&line, "->")) {
        return false;
    }

    size_t digits = st_log_hex(&line, &access.value);
    if (st_log_is_cut(log, line, digits < 2U * sail->op.access_size)) {
        return false;
    }
    access.size = (uint8_t)(digits / 2);
    access.has_value = digits > 0;
    if (sail->is_paging) {
        log->facts->spotty_fields |= ST_FIELD_ACCESSES;
    } else if (sail->takes_effects && !st_slice_is(type, "X") &&
               (access.op == ST_STORE || sail->op.loads)) {
        st_log_access(log, &access);
    }
    return true;
}

static bool read_register(struct st_log *log, struct st_slice line)
{
    const struct sail *sail = log->state;
    struct st_slice name = st_scan_word(&line);
    int reg = st_rv_find_register(name);
    uint64_t value;
    if (!st_log_word(&line, "<-")) {
        return false;
    }
    if (reg < 0) {
        log->facts->unread_fields |= ST_FIELD_VECTORS;
        return st_slice_starts(name, "v");
    }

    size_t digits = st_log_hex(&line, &value);
    if (!digits || st_log_is_cut(log, line, digits < log->facts->xlen / 4)) {
        return false;
    }
    if (sail->takes_effects) {
        log->facts->has_wide_floats |= st_is_float((uint32_t)reg) && digits == 16;
        st_log_write(log, (uint32_t)reg, value);
    }
    return true;
}

static bool is_remark(struct st_slice line)
{
    static const char *const starts[] = {
        "trapping from", "ret-ing from", "htif",         "HTIF",        "clint", "SUCCESS",
        "Entry point",   "ELF Entry",    "Running file", "reservation", "PTW:",  "tohost located",
    };
    for (size_t i = 0; i < ST_COUNT(starts); i++) {
        if (st_slice_starts(line, starts[i])) {
            return true;
        }
    }
    return false;
}

static bool read_line(struct st_log *log, struct st_slice line)
{
    struct sail_row row;
    if (parse_row(line, &row)) {
        read_instruction(log, &row);
        return true;
    }
    if (st_scan_literal(&line, "handling ")) {
        read_trap(log, line);
        return true;
    }
    if (st_scan_literal(&line, "CSR ")) {
        return read_csr(log, line);
    }
    if (st_scan_literal(&line, "mem[")) {
        return read_access(log, line);
    }
    return is_remark(line) || read_register(log, line);
}

static const struct st_log_dialect dialect = {
    .title = "Sail",
    .hint = "run it with --trace-instr",
    .state_size = sizeof(struct sail),
    .is_own = is_own,
    .read = read_line,
    .end = end_trap,
};

ST_LOG_FORMAT(st_trace_format_sail, "sail", dialect);

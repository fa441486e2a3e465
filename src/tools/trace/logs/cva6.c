/*
 * CVA6's trace_rvfi_hart_00.dasm. Its lines imitate Spike's, but the pc has 16 digits on RV32 too,
 * and a stored value has those of the whole bus.
 *
 *   core   0: 0x0000000080000010 (0x00052283) DASM(00052283)
 *   3 0x0000000080000010 (0x00052283) x 5 0x0000002a mem 0x80001000
 *   ILLEGAL_INSTR exception @ 0x0000000080000014 (0x0000)
 */
#include "arch/riscv/decode.h"
#include "tools/trace/logs/log.h"

static const char *const causes[] = {
    "INSTR_ADDR_MISALIGNED", "INSTR_ACCESS_FAULT",      "ILLEGAL_INSTR",         "BREAKPOINT",
    "LD_ADDR_MISALIGNED",    "LD_ACCESS_FAULT",         "ST_ADDR_MISALIGNED",    "ST_ACCESS_FAULT",
    "ENV_CALL_UMODE",        "ENV_CALL_SMODE",          [11] = "ENV_CALL_MMODE", "INSTR_PAGE_FAULT",
    "LOAD_PAGE_FAULT",       [15] = "STORE_PAGE_FAULT",
};

static bool take_instruction(struct st_slice *line, uint64_t *pc, uint64_t *bits)
{
    return st_log_hex(line, pc) == 16 && st_log_word(line, "(") && st_log_hex(line, bits) &&
           st_scan_literal(line, ")");
}

/* The line before a commit, which tells nothing more. */
static bool take_announcement(struct st_slice *line)
{
    uint64_t pc;
    uint64_t bits;
    if (!st_scan_literal(line, "core")) {
        return false;
    }
    st_log_word(line, "INTERRUPT");
    return st_log_word(line, "0:") && take_instruction(line, &pc, &bits);
}

static bool take_exception(struct st_slice line, struct st_trap *trap, uint64_t *bits)
{
    struct st_slice name = st_scan_word(&line);
    if (!st_log_word(&line, "exception @") || !take_instruction(&line, &trap->epc, bits)) {
        return false;
    }
    for (size_t i = 0; i < ST_COUNT(causes); i++) {
        if (causes[i] && st_slice_is(name, causes[i])) {
            trap->cause = i;
            trap->has_cause = true;
        }
    }
    return true;
}

static bool is_own(struct st_slice line)
{
    struct st_trap trap;
    uint64_t bits;
    st_scan_blanks(&line);
    struct st_slice rest = line;
    return st_slice_starts(line, "core   INTERRUPT 0:") || take_exception(line, &trap, &bits) ||
           (take_announcement(&rest) && st_log_word(&rest, "DASM("));
}

static bool read_access(struct st_log *log, struct st_slice *rest)
{
    struct st_access access = {0};
    if (st_log_hex(rest, &access.address) < 8) {
        return false;
    }
    st_scan_blanks(rest);
    if (st_slice_starts(*rest, "0")) {
        access.op = ST_STORE;
        access.has_value = st_log_hex(rest, &access.value) >= 8;
    }
    st_log_access(log, &access);
    return access.op == ST_LOAD || access.has_value;
}

static bool read_write(struct st_log *log, struct st_slice *rest)
{
    bool is_float = st_scan_literal(rest, "f");
    uint64_t reg;
    uint64_t value;
    if ((!is_float && !st_scan_literal(rest, "x")) || !st_log_decimal(rest, &reg) || reg >= 32) {
        return false;
    }
    size_t digits = st_log_hex(rest, &value);
    if (digits != 8 && digits != 16) {
        return false;
    }
    st_log_tell_xlen(log, (unsigned)digits * 4, true);
    st_log_write(log, (uint32_t)reg + (is_float ? ST_FIRST_FLOAT : 0), value);
    return true;
}

/* A line that lacks its end is whole if it has all that its instruction must do. */
static bool is_whole(const struct st_log *log, uint32_t bits, struct st_slice effects)
{
    struct st_rv_instruction op = st_rv_decode(bits, log->facts->xlen);
    size_t numbers = op.stores ? 2 : 0;
    if (op.rd) {
        numbers += op.loads && !st_is_float(op.rd) ? 2 : 1;
    }
    size_t digits = log->facts->xlen / 4;
    uint64_t ignored;
    for (; numbers > 0 && st_log_find(&effects, "0x"); numbers--) {
        digits = st_log_hex(&effects, &ignored);
    }
    return numbers == 0 && digits >= log->facts->xlen / 4;
}

static bool read_commit(struct st_log *log, struct st_slice line)
{
    uint64_t privilege;
    uint64_t pc;
    uint64_t bits;
    if (!st_log_decimal(&line, &privilege) || privilege > 3 ||
        !take_instruction(&line, &pc, &bits)) {
        return false;
    }

    if (log->lines.lacks_end && !is_whole(log, (uint32_t)bits, line)) {
        return false;
    }

    st_log_ran(log, 0, pc, (uint32_t)bits, 0);
    for (st_scan_blanks(&line); line.length > 0; st_scan_blanks(&line)) {
        if (st_scan_literal(&line, "mem") ? !read_access(log, &line) : !read_write(log, &line)) {
            return false;
        }
    }
    log->facts->has_writes = log->facts->has_accesses = true;
    log->facts->spotty_fields = ST_FIELD_ACCESSES; /* it has only the loads into an x register */
    st_log_privilege(log, 0, (int)privilege);
    return true;
}

static bool read_line(struct st_log *log, struct st_slice line)
{
    struct st_trap trap = {0};
    uint64_t bits;
    st_scan_blanks(&line);
    if (st_slice_starts(line, "core")) {
        return take_announcement(&line);
    }
    if (read_commit(log, line)) {
        return true;
    }
    if (!take_exception(line, &trap, &bits)) {
        return st_slice_starts(line, "*** [rvfi_tracer]");
    }
    st_log_exception(log, 0, &trap, (uint32_t)bits);
    return true;
}

static const struct st_log_dialect dialect = {
    .title = "CVA6",
    .hint = "the core retired none",
    .is_own = is_own,
    .read = read_line,
};

ST_LOG_FORMAT(st_trace_format_cva6, "cva6", dialect);

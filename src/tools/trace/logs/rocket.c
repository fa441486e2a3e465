/*
 * Rocket's +verbose log: hart, cycle, whether it retired, pc, the write and its enable, two reads.
 *
 *   C0:  41 [1] pc=[80000010] W[r 5=0000002a][1] R[r10=80001000] R[r 0=00000000] inst=[00052283]
 *
 * Its commit log has Spike's layout.
 */
#include "arch/riscv/decode.h"
#include "tools/trace/logs/log.h"

#define ADDRESS_BITS 40 /* of a pc with 10 digits, whose top bit is its sign */

struct rocket_row {
    uint32_t hart;
    uint64_t cycle;
    uint64_t has_retired;
    uint64_t pc;
    uint64_t rd;
    uint64_t value;
    uint64_t is_written;
    uint64_t bits;
    size_t value_digits;
};

/* A hart's last line, if it did not retire. */
struct unretired {
    uint64_t pc;
    uint64_t cycle;
    bool is_pending;
};

static bool take_pc(struct st_slice *line, uint64_t *pc)
{
    size_t digits = st_log_word(line, "pc=[") ? st_log_hex(line, pc) : 0;
    if (digits == ADDRESS_BITS / 4 && *pc >> (ADDRESS_BITS - 1)) {
        *pc |= UINT64_MAX << ADDRESS_BITS;
    }
    return digits > 0 && st_scan_literal(line, "]");
}

static bool parse_row(struct st_slice line, struct rocket_row *row)
{
    if (!st_scan_literal(&line, "C") || !st_log_hart(&line, &row->hart) ||
        !st_scan_literal(&line, ":") || !st_log_decimal(&line, &row->cycle) ||
        !st_log_word(&line, "[") || !st_log_decimal(&line, &row->has_retired) ||
        !st_scan_literal(&line, "]") || !take_pc(&line, &row->pc) || !st_log_word(&line, "W[r") ||
        !st_log_decimal(&line, &row->rd) || !st_scan_literal(&line, "=")) {
        return false;
    }
    row->value_digits = st_log_hex(&line, &row->value);
    return st_scan_literal(&line, "][") && st_log_decimal(&line, &row->is_written) &&
           st_log_find(&line, "inst=[") && st_log_hex(&line, &row->bits) &&
           st_scan_literal(&line, "]");
}

static bool is_own(struct st_slice line)
{
    struct rocket_row row;
    return parse_row(line, &row);
}

/*
 * A line that did not retire is a trap, and the refill of the pipeline follows it. But old versions
 * print a line in each cycle, so in those it may be any idle one.
 */
static void settle_unretired(struct st_log *log, const struct rocket_row *row)
{
    struct unretired *last = (struct unretired *)log->state + row->hart;
    if (last->is_pending && row->cycle > last->cycle + 1) {
        struct st_trap trap = {.epc = last->pc, .is_interrupt = true, .may_be_exception = true};
        st_log_trap(log, row->hart, &trap);
    }
    *last = (struct unretired){row->pc, row->cycle, .is_pending = !row->has_retired};
}

static bool read_line(struct st_log *log, struct st_slice line)
{
    struct rocket_row row;
    if (!parse_row(line, &row)) {
        return false;
    }
    log->facts->omits_traps = log->facts->has_writes = true;
    log->facts->spotty_fields = ST_FIELD_REGISTERS; /* it lacks the results that come late */
    log->facts->unread_fields |= ST_FIELD_REGISTER_READS;
    st_log_tell_xlen(log, row.value_digits > 8 ? 64 : 32, true);
    settle_unretired(log, &row);
    if (!row.has_retired) {
        return true;
    }

    st_log_ran(log, row.hart, row.pc, (uint32_t)row.bits, 0);
    st_log_cycle(log, row.cycle);

    /* Old versions show the write port, which an earlier instruction may be using. */
    if (row.is_written && log->options->wants_writes &&
        row.rd == st_rv_decode((uint32_t)row.bits, log->facts->xlen).rd) {
        st_log_write(log, (uint32_t)row.rd, row.value);
    }
    return true;
}

static const struct st_log_dialect dialect = {
    .title = "Rocket",
    .hint = "run it with +verbose",
    .state_size = ST_MAX_HARTS * sizeof(struct unretired),
    .is_own = is_own,
    .read = read_line,
};

ST_LOG_FORMAT(st_trace_format_rocket, "rocket", dialect);

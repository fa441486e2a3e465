/*
 * The log of NEORV32's tracer: order, cycle, pc, bits, mode and text. It has no values.
 *
 *   12 41 0x00000010 0x00052283 M lw x5, 0(x10)
 */
#include "tools/trace/logs/log.h"

struct neorv32_row {
    uint64_t cycle;
    uint64_t pc;
    uint64_t bits;
    struct st_slice mode;
};

static bool take_row(struct st_slice *line, struct neorv32_row *row)
{
    uint64_t order;
    if (!st_log_decimal(line, &order) || !st_log_decimal(line, &row->cycle) ||
        st_log_hex(line, &row->pc) != 8 || !st_log_hex(line, &row->bits)) {
        return false;
    }
    row->mode = st_scan_word(line);
    return row->mode.length == 1 && row->mode.text[0] && strchr("MUD?", row->mode.text[0]);
}

static bool is_own(struct st_slice line)
{
    struct neorv32_row row;
    return take_row(&line, &row);
}

static bool read_line(struct st_log *log, struct st_slice line)
{
    struct neorv32_row row;
    if (!take_row(&line, &row)) {
        return false;
    }
    st_log_tell_xlen(log, 32, true);

    /* A compressed instruction is logged as its expansion, with `c.` before the name of that. */
    struct st_slice name = st_scan_word(&line);
    uint32_t bits = (uint32_t)row.bits;
    if (st_slice_starts(name, "c.")) {
        bits = st_log_compress(log, row.pc, bits, name);
    }
    st_log_ran(log, 0, row.pc, bits, 0);
    st_log_cycle(log, row.cycle);
    return true;
}

static const struct st_log_dialect dialect = {
    .title = "NEORV32",
    .hint = "turn IO_TRACER_SIMLOG_EN on",
    .is_own = is_own,
    .read = read_line,
};

ST_LOG_FORMAT(st_trace_format_neorv32, "neorv32", dialect);

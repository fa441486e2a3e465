/*
 * Whisper's log: number, hart, mode (in newer versions), pc, bits, and one change. An instruction
 * that changes more has more lines with its number.
 *
 *   #5 0  M 80000010 00052283 r 05         0000002a  lw t0, 0(a0) [0x80001000]
 */
#include "arch/riscv/decode.h"
#include "tools/trace/logs/log.h"

struct whisper {
    uint64_t number; /* of the line before, plus 1 */
    uint32_t hart;
    bool is_interrupted;
};

struct whisper_row {
    uint64_t number;
    uint32_t hart;
    int privilege;
    uint64_t pc;
    uint64_t bits;
    size_t pc_digits;
    char resource; /* r, f, v, c or m */
    uint64_t address;
};

static bool take_row(struct st_slice *line, struct whisper_row *row)
{
    if (!st_scan_literal(line, "#") || !st_scan_decimal(line, &row->number) ||
        !st_log_hart(line, &row->hart)) {
        return false;
    }
    struct st_slice rest = *line;
    struct st_slice mode = st_scan_word(&rest);
    row->privilege = st_log_mode(mode);
    *line = mode.length <= 2 ? rest : *line;

    row->pc_digits = st_log_hex(line, &row->pc);
    if (row->pc_digits < 8 || !st_log_hex(line, &row->bits)) {
        return false;
    }
    struct st_slice resource = st_scan_word(line);
    row->resource = (char)(resource.length == 1 ? resource.text[0] : 0);
    return row->resource && strchr("rfvcm", row->resource) && st_log_hex(line, &row->address);
}

static bool is_own(struct st_slice line)
{
    struct whisper_row row;
    return take_row(&line, &row);
}

/* Only newer versions give a load's address, after the text. */
static void read_load(struct st_log *log, const struct st_rv_instruction *op, struct st_slice text)
{
    struct st_access access = {0};
    if (op->loads && !op->is_vector && st_log_find(&text, " [") &&
        st_log_hex(&text, &access.address)) {
        st_log_access(log, &access);
    }
}

static void read_change(struct st_log *log, const struct whisper_row *row, struct st_slice rest)
{
    struct st_rv_instruction op = st_rv_decode((uint32_t)row->bits, log->facts->xlen);
    uint64_t value;
    size_t digits = st_log_hex(&rest, &value);
    if (row->resource == 'v' || digits == 0) {
        log->facts->unread_fields |= ST_FIELD_VECTORS;
    } else if (row->resource == 'm') {
        bool is_whole = digits >= 2U * op.access_size; /* RV32 has only half of a double */
        st_log_access(log, &(struct st_access){.address = row->address,
                                               .value = value,
                                               .op = ST_STORE,
                                               .has_value = is_whole});
    } else if (row->resource == 'c') {
        if (op.has_csr && op.csr == row->address) {
            st_log_write(log, ST_FIRST_CSR + op.csr, value);
        }
    } else if (row->address < 32) {
        bool is_float = row->resource == 'f';
        log->facts->has_wide_floats |= is_float && digits == 16;
        st_log_write(log, (uint32_t)row->address + (is_float ? ST_FIRST_FLOAT : 0), value);
        read_load(log, &op, rest);
    }
}

/* An interrupt has the lines of the instruction that has yet to run. */
static void begin_instruction(struct st_log *log, const struct whisper_row *row,
                              struct st_slice text)
{
    struct whisper *whisper = log->state;
    *whisper = (struct whisper){row->number + 1, row->hart, st_log_find(&text, "(interrupted)")};
    st_log_tell_xlen(log, row->pc_digits > 8 ? 64 : 32, true);
    if (whisper->is_interrupted) {
        st_log_trap(log, row->hart, &(struct st_trap){.epc = row->pc, .is_interrupt = true});
    } else {
        st_log_ran(log, row->hart, row->pc, (uint32_t)row->bits, 0);
        st_log_privilege(log, row->hart, row->privilege);
    }
}

static bool read_line(struct st_log *log, struct st_slice line)
{
    const struct whisper *whisper = log->state;
    struct whisper_row row;
    if (!take_row(&line, &row)) {
        return false;
    }
    struct st_slice text = line;
    st_scan_word(&text);
    if (st_log_is_cut(log, text, true) ||
        (log->lines.lacks_end && st_log_find(&text, "[") && !st_log_find(&text, "]"))) {
        return false;
    }
    log->facts->has_writes = true;
    log->facts->spotty_fields = ST_FIELD_ACCESSES | ST_FIELD_CSRS;
    if (row.number + 1 != whisper->number || row.hart != whisper->hart) {
        begin_instruction(log, &row, line);
    }
    if (!whisper->is_interrupted && (log->options->wants_writes || log->options->wants_accesses)) {
        read_change(log, &row, line);
    }
    return true;
}

static const struct st_log_dialect dialect = {
    .title = "Whisper",
    .hint = "run it with --log",
    .state_size = sizeof(struct whisper),
    .is_own = is_own,
    .read = read_line,
};

ST_LOG_FORMAT(st_trace_format_whisper, "whisper", dialect);

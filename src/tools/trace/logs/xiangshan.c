/*
 * The commit trace of XiangShan's difftest, which has a hart's number first if there are several.
 *
 *   [04] commit pc 0000000080000010 inst 00052283 wen 1 dst 05 data 000000000000002a idx 004
 *   [05] exception pc 0000000080000014 inst 00000073 cause 000000000000000b
 */
#include "arch/riscv/decode.h"
#include "tools/trace/logs/log.h"

#define CAUSE_MASK 0x7fffffffU /* less the interrupt bit of either width */
#define LONGEST_GROUP 64       /* bytes of instructions that one commit may stand for */

struct xiangshan {
    uint64_t next_numbers[ST_MAX_HARTS];
    bool is_repeating; /* the dump of the last commits, after they were printed as they came */
    uint32_t hart;     /* of the last line */
    uint64_t after;    /* the place of its event, plus 1; 0 if it was a trap */
};

struct xiangshan_row {
    uint32_t hart;
    uint64_t number;
    struct st_slice type;
    uint64_t pc;
    uint64_t bits;
};

static bool take_number(struct st_slice *line, uint64_t *number)
{
    return st_scan_literal(line, "[") && st_log_decimal(line, number) && st_scan_literal(line, "]");
}

static bool take_row(struct st_slice *line, struct xiangshan_row *row)
{
    row->hart = 0;
    if (!take_number(line, &row->number)) {
        return false;
    }
    if (st_slice_starts(*line, "[")) {
        row->hart = (uint32_t)row->number;
        if (row->number >= ST_MAX_HARTS || !take_number(line, &row->number)) {
            return false;
        }
    }
    row->type = st_scan_word(line);
    return st_log_word(line, "pc ") && st_log_hex(line, &row->pc) && st_log_word(line, "inst ") &&
           st_log_hex(line, &row->bits) == 8;
}

static bool is_own(struct st_slice line)
{
    struct xiangshan_row row;
    return take_row(&line, &row);
}

/*
 * The next pc shows that the commit before was of a compressed instruction that is logged as its
 * expansion, or of several fused ones, whose result is that of the last.
 */
static void review_last(struct st_log *log, const struct xiangshan_row *row)
{
    const struct xiangshan *xiangshan = log->state;
    struct st_log_events *events = &log->events;
    uint64_t place = xiangshan->after - 1 - events->dropped;
    if (xiangshan->hart != row->hart || place < events->at || place >= events->list.count) {
        return;
    }

    struct st_log_event *last = &events->list.items[place];
    uint64_t distance = row->pc - last->value;
    if (distance == 2) {
        last->number = st_log_compress(log, last->value, last->number, st_slice_of(""));
    } else if (distance > st_rv_size(last->number) && distance <= LONGEST_GROUP &&
               !st_rv_may_leave(last->number, log->facts->xlen)) {
        log->facts->has_gaps = true;
        events->list.count = place + 1;
    }
}

static bool read_commit(struct st_log *log, const struct xiangshan_row *row, struct st_slice rest)
{
    struct xiangshan *xiangshan = log->state;
    uint64_t is_written;
    uint64_t rd;
    uint64_t value;
    if (!st_log_word(&rest, "wen") || !st_log_decimal(&rest, &is_written) ||
        !st_log_word(&rest, "dst") || !st_log_decimal(&rest, &rd) || !st_log_word(&rest, "data") ||
        st_log_hex(&rest, &value) != 16) {
        return false;
    }
    review_last(log, row);

    uint32_t bits = (uint32_t)row->bits;
    struct st_rv_instruction op = st_rv_decode(bits, log->facts->xlen ?: 64);
    bool links_short = op.flow == ST_RV_JUMP_REGISTER && op.rd && value == row->pc + 2;
    bits = links_short ? st_log_compress(log, row->pc, bits, st_slice_of(""))
                       : st_log_as_in_program(log, row->pc, bits);
    st_log_ran(log, row->hart, row->pc, bits, 0);
    xiangshan->hart = row->hart;
    xiangshan->after = log->events.dropped + log->events.list.count;

    log->facts->has_writes = log->facts->has_traps = log->facts->has_wide_floats = true;
    if (is_written && (op.is_vector || st_log_find(&rest, "(D)"))) {
        log->facts->spotty_fields = ST_FIELD_REGISTERS; /* a result that is wide, or comes late */
    } else if (is_written && rd < 32) {
        st_log_write(log, (uint32_t)rd + (st_is_float(op.rd) ? ST_FIRST_FLOAT : 0), value);
    }
    return true;
}

static bool read_trap(struct st_log *log, const struct xiangshan_row *row, struct st_slice rest)
{
    struct xiangshan *xiangshan = log->state;
    struct st_trap trap = {
        .epc = row->pc, .is_interrupt = st_slice_is(row->type, "interrupt"), .has_cause = true};
    if (!st_log_word(&rest, "cause") || st_log_hex(&rest, &trap.cause) != 16) {
        return false;
    }
    review_last(log, row);

    trap.cause &= CAUSE_MASK;
    if (trap.is_interrupt) {
        st_log_trap(log, row->hart, &trap);
    } else {
        st_log_exception(log, row->hart, &trap,
                         st_log_as_in_program(log, row->pc, (uint32_t)row->bits));
    }
    xiangshan->after = 0;
    return true;
}

static bool read_line(struct st_log *log, struct st_slice line)
{
    struct xiangshan *xiangshan = log->state;
    struct xiangshan_row row;
    if (!take_row(&line, &row)) {
        return false;
    }
    xiangshan->is_repeating |= row.number < xiangshan->next_numbers[row.hart];
    xiangshan->next_numbers[row.hart] = row.number + 1;
    if (xiangshan->is_repeating) {
        return true;
    }
    return st_slice_is(row.type, "commit") ? read_commit(log, &row, line)
                                           : read_trap(log, &row, line);
}

static const struct st_log_dialect dialect = {
    .title = "XiangShan",
    .hint = "run it with --dump-commit-trace",
    .state_size = sizeof(struct xiangshan),
    .is_own = is_own,
    .read = read_line,
};

ST_LOG_FORMAT(st_trace_format_xiangshan, "xiangshan", dialect);

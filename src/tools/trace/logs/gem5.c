/*
 * gem5's --debug-flags=Exec: tick, CPU, thread, pc, text, class, data and address. It has no bits.
 *
 *   20500: system.cpu: T0 : 0x10010 @main+16    : lw t0, 0(a0) : MemRead :  D=0x2a A=0x11000
 */
#include "arch/riscv/decode.h"
#include "tools/trace/lib/program/program.h"
#include "tools/trace/logs/log.h"

#define ECALL 0x00000073

struct gem5 {
    uint64_t next_pcs[ST_MAX_HARTS]; /* where each goes on; 0 after a jump */
};

struct gem5_row {
    struct st_slice tick;
    uint32_t hart;
    uint64_t pc;
    bool is_micro_op;
};

/* The last number in a name such as `system.cpu1` or `board.processor.cores1.core`. */
static uint64_t number_in(struct st_slice name)
{
    uint64_t number = 0;
    while (name.length > 0) {
        if (!st_scan_decimal(&name, &number)) {
            st_scan_drop(&name, 1);
        }
    }
    return number;
}

static bool take_row(struct st_slice *line, struct gem5_row *row)
{
    st_scan_blanks(line);
    row->tick = st_scan_until(line, ':');
    uint64_t cpu = number_in(st_scan_word(line));
    if (st_log_word(line, "A")) {
        st_scan_word(line); /* the address space */
    }

    uint32_t thread;
    if (!st_log_has_digit(row->tick) || cpu >= ST_MAX_HARTS || !st_log_word(line, "T") ||
        !st_log_hart(line, &thread) || cpu + thread >= ST_MAX_HARTS || !st_log_word(line, ": 0x") ||
        !st_log_hex(line, &row->pc)) {
        return false;
    }
    row->hart = (uint32_t)cpu + thread;

    /* A micro-op has its number, in two columns, where others have blanks. */
    const char *start = line->text;
    if (!st_log_find(line, " : ")) {
        return false;
    }
    const char *end = line->text - strlen(" : ");
    row->is_micro_op = end - start >= 3 && end[-3] == '.' && st_is_hex_digit(end[-1]);
    return true;
}

static bool is_own(struct st_slice line)
{
    struct gem5_row row;
    return take_row(&line, &row);
}

/* `D=` is the last value that the instruction handled, so it counts where there is only one. */
static void read_effects(struct st_log *log, const struct st_rv_instruction *op,
                         struct st_slice rest)
{
    struct st_access access = {.op = op->stores ? ST_STORE : ST_LOAD};
    uint64_t value = 0;
    bool has_value = st_log_find(&rest, " D=0x") && st_log_hex(&rest, &value) == 16;
    if (!op->name || op->has_csr || st_rv_is_atomic(op)) {
        return;
    }
    if (has_value && op->rd && !st_is_float(op->rd)) {
        st_log_write(log, op->rd, value);
    }
    if (op->access_size && st_log_find(&rest, " A=0x") && st_log_hex(&rest, &access.address) &&
        !st_log_is_cut(log, rest, true)) {
        access.value = value;
        access.has_value = has_value && op->stores;
        st_log_access(log, &access);
    }
}

static bool read_line(struct st_log *log, struct st_slice line)
{
    struct gem5 *gem5 = log->state;
    struct gem5_row row;
    uint64_t entry;
    if (!take_row(&line, &row)) {
        return false;
    }
    if (row.is_micro_op) {
        return true;
    }
    log->facts->has_unknown_bits = log->facts->omits_traps = true;
    log->facts->lacks_bits = !st_trace_program_entry(log->options->program, &entry);
    log->facts->spotty_fields = ST_FIELD_REGISTERS | ST_FIELD_ACCESSES;

    /* A system call that gem5 emulates is a fault to it, and has no line. */
    uint64_t *next_pc = &gem5->next_pcs[row.hart];
    if (*next_pc && row.pc == *next_pc + 4 && st_log_program_bits(log, *next_pc) == ECALL) {
        st_log_ran(log, row.hart, *next_pc, ECALL, 0);
    }

    uint32_t bits = st_log_program_bits(log, row.pc);
    struct st_rv_instruction op = st_rv_decode(bits, log->facts->xlen ?: 64);
    st_log_ran(log, row.hart, row.pc, bits, 0);
    st_log_time(log, row.tick, st_slice_of(""));
    *next_pc = op.flow == ST_RV_NEXT ? row.pc + op.size : 0;
    if (bits) {
        read_effects(log, &op, line);
    }
    return true;
}

static const struct st_log_dialect dialect = {
    .title = "gem5",
    .hint = "run it with --debug-flags=Exec",
    .state_size = sizeof(struct gem5),
    .is_own = is_own,
    .read = read_line,
};

ST_LOG_FORMAT(st_trace_format_gem5, "gem5", dialect);

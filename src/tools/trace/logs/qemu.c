/*
 * QEMU's log, of `-d exec` with any of `in_asm`, `cpu` and `int`:
 *
 *   Trace 0: 0x7f0000000100 [00000000/80000010/00109003/ff000201] main
 *   Stopped execution of TB chain before 0x7f0000000100 [80000010] main
 *   riscv_cpu_do_interrupt: hart:0, async:1, cause:00000007, epc:0x80000010, tval:0x00000000, ...
 */
#include "tools/trace/logs/qemu.h"

#include <inttypes.h>
#include <stdio.h>

#include "tools/trace/lib/program/validator.h"

/* In a block's last field. */
#define COUNT_MASK 0x1ff
#define NO_CHAINING 0x200

#define MOST_AMBIGUOUS_STOPS 16
#define AMBIGUITY_LINES 100000
#define MOST_SYMBOL_CHECKS 16

/* A `Stopped` line names no hart. If several were at its pc, the one that comes back stopped. */
struct ambiguous_stop {
    uint64_t pc;
    uint64_t line;
};

struct qemu_log {
    struct st_qemu_code code;
    struct st_qemu_dumps dumps;
    bool has_traces;
    bool has_long_blocks;
    bool has_dumps;
    bool is_chained;
    bool is_unsettled[ST_MAX_HARTS]; /* the hart's last block may end sooner */
    uint32_t unsettled_count;
    uint32_t hart_count;
    struct ambiguous_stop ambiguous_stops[MOST_AMBIGUOUS_STOPS];
    size_t ambiguous_count;
    unsigned symbol_checks;
    const struct st_trace_symbol *checked;
    char verdict[80];
};

struct trace_line {
    struct st_qemu_block block;
    size_t digits[2]; /* of the first two fields */
    uint64_t flags;
    bool has_flags; /* from QEMU 6.1 */
    struct st_slice symbol;
};

ST_INLINE bool parse_trace(struct st_slice line, struct trace_line *out)
{
    uint64_t ignored;
    if (!st_scan_literal(&line, "Trace") || !st_log_hart(&line, &out->block.hart) ||
        !st_scan_literal(&line, ":") || !st_log_hex(&line, &out->block.host) ||
        !st_log_word(&line, "[") || !(out->digits[0] = st_log_hex(&line, &ignored)) ||
        !st_scan_literal(&line, "/") || !(out->digits[1] = st_log_hex(&line, &out->block.pc)) ||
        !st_scan_literal(&line, "/") || !st_log_hex(&line, &ignored)) {
        return false;
    }
    out->flags = NO_CHAINING;
    out->has_flags = st_scan_literal(&line, "/");
    if ((out->has_flags && !st_log_hex(&line, &out->flags)) || !st_scan_literal(&line, "]")) {
        return false;
    }
    out->symbol = st_slice_trim(line);
    return true;
}

static bool is_own(struct st_slice line)
{
    struct trace_line trace;
    struct st_slice rest = line;
    return parse_trace(line, &trace) || st_qemu_is_execlog(line) ||
           st_slice_starts(line, "riscv_cpu_do_interrupt: ") || st_slice_starts(line, "IN: ") ||
           st_log_word(&rest, "x0/zero ");
}

/* A log without bits still names functions, which shows a program of another build. */
static void check_symbol(struct st_log *log, const struct trace_line *trace)
{
    struct qemu_log *qemu = log->state;
    struct st_trace_program *program = log->options->program;
    if (trace->symbol.length == 0 || qemu->symbol_checks == MOST_SYMBOL_CHECKS ||
        log->lines.lacks_end) {
        return;
    }
    const struct st_trace_symbol *function = st_trace_function_at(program, trace->block.pc);
    if (!function || function == qemu->checked ||
        st_slice_is(trace->symbol, function->name->chars)) {
        return;
    }

    char name[256];
    (void)snprintf(name, sizeof name, "%.*s", (int)trace->symbol.length, trace->symbol.text);
    const struct st_trace_symbol *named = st_trace_symbol_named(program, name);
    qemu->checked = function;
    qemu->symbol_checks++;
    if (named && named->is_sized && trace->block.pc - named->start >= named->end - named->start &&
        !st_slice_equal(st_text_slice(named->name), st_text_slice(function->name))) {
        char reason[sizeof name + 80];
        (void)snprintf(reason, sizeof reason, "line %" PRIu64 " has %#" PRIx64 " in %s",
                       log->lines.number, trace->block.pc, name);
        st_validate_impossible_step(program, trace->block.pc, reason);
    }
}

static void pause_if_needed(struct st_log *log)
{
    const struct qemu_log *qemu = log->state;
    log->is_replay_paused =
        qemu->ambiguous_count > 0 || qemu->unsettled_count > 0 || qemu->code.count > 0;
}

static void resolve_stops(struct st_log *log, uint32_t hart, uint64_t pc)
{
    struct qemu_log *qemu = log->state;
    bool is_settled = false;
    size_t kept = 0;
    for (size_t i = 0; i < qemu->ambiguous_count; i++) {
        struct ambiguous_stop stop = qemu->ambiguous_stops[i];
        if (!is_settled && stop.pc == pc && st_qemu_starts_at(log, hart, pc)) {
            is_settled = st_qemu_cut_block(log, hart, pc, false);
        } else if (log->lines.number - stop.line < AMBIGUITY_LINES) {
            qemu->ambiguous_stops[kept++] = stop;
        }
    }
    qemu->ambiguous_count = kept;
    pause_if_needed(log);
}

static void note_first_trace(struct st_log *log, const struct trace_line *trace)
{
    uint64_t entry;
    log->facts->lacks_bits = !st_trace_program_entry(log->options->program, &entry);

    /* From QEMU 8.1, the first field has 8 digits and the pc 16, whatever the XLEN. */
    if (trace->digits[0] == trace->digits[1]) {
        st_log_tell_xlen(log, trace->digits[1] == 8 ? 32 : 64, true);
    }
}

static bool read_trace(struct st_log *log, struct trace_line *trace)
{
    struct qemu_log *qemu = log->state;
    struct st_qemu_block *block = &trace->block;
    if (!qemu->has_traces) {
        qemu->has_traces = true;
        note_first_trace(log, trace);
    }
    qemu->hart_count = (uint32_t)st_max(qemu->hart_count, block->hart + 1);
    if (qemu->ambiguous_count > 0) {
        resolve_stops(log, block->hart, block->pc);
    }
    if (qemu->is_unsettled[block->hart]) {
        qemu->unsettled_count--;
        st_qemu_settle_block(log, block->hart, block->pc);
    }

    /* An old log does not tell how long its blocks are, but for its listings. */
    block->most = (uint32_t)(trace->flags & COUNT_MASK);
    if (block->most == 0) {
        bool is_listed = qemu->code.count > 0 || qemu->code.listed.blocks.count > 0;
        block->most = trace->has_flags || is_listed ? ST_QEMU_LONGEST_BLOCK : 1;
    }
    size_t count = log->events.list.count;
    bool is_certain = st_qemu_run_block(log, &qemu->code, block);
    qemu->is_unsettled[block->hart] = !is_certain;
    qemu->unsettled_count += !is_certain;
    pause_if_needed(log);
    if (log->facts->has_unknown_bits) {
        check_symbol(log, trace);
    }

    qemu->has_long_blocks |=
        trace->has_flags ? block->most > 1 : log->events.list.count > count + 1;
    log->facts->has_whole_blocks = qemu->has_long_blocks;
    qemu->is_chained |= block->most > 1 && !(trace->flags & NO_CHAINING);
    log->facts->has_gaps |= qemu->is_chained || (qemu->has_long_blocks && log->facts->lacks_bits);
    log->is_repeatable = is_certain && !qemu->has_dumps;
    return true;
}

static bool read_stopped(struct st_log *log, struct st_slice line)
{
    struct qemu_log *qemu = log->state;
    uint64_t pc;
    if (!st_log_find(&line, "[") || !st_log_hex(&line, &pc) || !st_scan_literal(&line, "]")) {
        return false;
    }

    uint32_t count = 0;
    uint32_t found = 0;
    for (uint32_t hart = 0; hart < qemu->hart_count; hart++) {
        if (st_qemu_starts_at(log, hart, pc)) {
            found = hart;
            count++;
        }
    }
    if (count > 1 && qemu->ambiguous_count < MOST_AMBIGUOUS_STOPS) {
        qemu->ambiguous_stops[qemu->ambiguous_count++] =
            (struct ambiguous_stop){pc, log->lines.number};
        log->is_replay_paused = true;
    } else if (count > 0) {
        st_qemu_cut_block(log, found, pc, false);
    }
    return true;
}

static bool take_named(struct st_slice *line, const char *name, uint64_t *value)
{
    return st_log_word(line, name) && st_log_hex(line, value) && st_scan_literal(line, ",");
}

static bool read_trap(struct st_log *log, struct st_slice line)
{
    struct st_trap trap = {.has_cause = true, .has_tval = true};
    uint32_t hart;
    uint64_t is_interrupt;
    if (!st_log_word(&line, "hart:") || !st_log_hart(&line, &hart) ||
        !st_scan_literal(&line, ",") || !take_named(&line, "async:", &is_interrupt) ||
        !take_named(&line, "cause:", &trap.cause) || !take_named(&line, "epc:", &trap.epc) ||
        !take_named(&line, "tval:", &trap.tval)) {
        return false;
    }
    trap.is_interrupt = is_interrupt;
    log->facts->has_traps = true;

    /* After these, nothing at the epc has run. */
    if (trap.is_interrupt || trap.cause == 1 || trap.cause == 12 || trap.cause == 20) {
        resolve_stops(log, hart, trap.epc);
        st_qemu_settle_block(log, hart, trap.epc);
    } else {
        st_qemu_cut_block(log, hart, trap.epc, true);
    }
    st_log_trap(log, hart, &trap);
    return true;
}

/* With -icount, an instruction that meets a device is begun again in a block of its own. */
static bool read_rewind(struct st_log *log, struct st_slice line)
{
    uint64_t pc;
    const struct st_log_events *events = &log->events;
    if (!st_log_hex(&line, &pc)) {
        return false;
    }
    if (events->list.count > events->at) {
        st_qemu_cut_block(log, st_vec_last(&events->list)->hart, pc, false);
    }
    return true;
}

static bool read_verdict(struct st_log *log, struct st_slice line)
{
    struct qemu_log *qemu = log->state;
    (void)snprintf(qemu->verdict, sizeof qemu->verdict, "%.*s", (int)line.length, line.text);
    log->facts->verdict = qemu->verdict;
    log->facts->has_failed = true;
    return true;
}

static bool read_dump(struct st_log *log, struct st_slice line)
{
    struct qemu_log *qemu = log->state;
    if (!st_qemu_read_dump(log, &qemu->dumps, line, qemu->has_traces && !qemu->has_long_blocks)) {
        return false;
    }
    if (!qemu->has_dumps && log->facts->has_writes) {
        qemu->has_dumps = true;
        st_repeats_forget(&log->repeats);
    }
    return true;
}

static bool read_line(struct st_log *log, struct st_slice line)
{
    struct qemu_log *qemu = log->state;
    struct trace_line trace;
    if (line.text[0] == ' ' && read_dump(log, line)) {
        return true;
    }
    if (parse_trace(line, &trace)) {
        return read_trace(log, &trace);
    }
    if (st_scan_literal(&line, "Stopped execution of TB chain before")) {
        return read_stopped(log, line);
    }
    if (st_scan_literal(&line, "riscv_cpu_do_interrupt:")) {
        return read_trap(log, line);
    }
    if (st_scan_literal(&line, "cpu_io_recompile: rewound execution of TB to")) {
        return read_rewind(log, line);
    }
    if (st_slice_starts(line, "qemu: uncaught target signal")) {
        return read_verdict(log, line);
    }
    if (st_qemu_read_listing(log, &qemu->code, line) || st_slice_starts(line, "Linking TBs ") ||
        st_qemu_read_execlog(log, line)) {
        pause_if_needed(log);
        return true;
    }

    return read_dump(log, line);
}

static void warn(struct st_log *log)
{
    const struct qemu_log *qemu = log->state;
    const struct st_warner *warner = log->options->warner;
    if (qemu->is_chained) {
        st_warn(warner, "%s: QEMU logs only some of what it runs; add nochain to its -d",
                log->facts->name);
    }
    if (qemu->code.has_unknown) {
        st_warn(warner,
                "%s: blocks whose code is unknown count as one instruction each, and the first is "
                "at %#" PRIx64 "; give the code with --elf, or run QEMU with in_asm or -singlestep",
                log->facts->name, qemu->code.first_unknown);
    }
}

static void free_state(struct st_log *log)
{
    struct qemu_log *qemu = log->state;
    st_qemu_code_free(&qemu->code);
    st_vec_free(&qemu->dumps.harts);
}

static const struct st_log_dialect dialect = {
    .title = "QEMU",
    .hint = "run it with -singlestep -d exec,nochain,int",
    .state_size = sizeof(struct qemu_log),
    .is_own = is_own,
    .read = read_line,
    .warn = warn,
    .free = free_state,
};

ST_LOG_FORMAT(st_trace_format_qemu, "qemu", dialect);

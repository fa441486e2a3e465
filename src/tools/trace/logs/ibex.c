/*
 * The log of Ibex's tracer, which other cores print too: time, cycle, pc, bits, text, effects.
 *
 *   90  41  00100200  00552023  sw  x5,0(x10)  x10:0x00001000 x5:0x0000002a PA:0x00001000 store:...
 */
#include <inttypes.h>

#include "arch/riscv/decode.h"
#include "tools/trace/logs/log.h"

struct ibex {
    uint64_t bubbles;
    bool jumped_to_zero;
    uint64_t expanded_pc; /* of the line before, plus one, if that was part of an instruction */
};

struct ibex_row {
    struct st_slice time;
    struct st_slice unit;
    struct st_slice cycle_digits;
    uint64_t cycle;
    uint64_t pc;
    uint64_t bits;
    size_t pc_digits;
};

struct ibex_effects {
    uint64_t first_read;
    struct st_access accesses[2]; /* by st_access_op */
    struct st_slice digits;       /* of the last value */
    struct st_slice address_digits;
    struct st_slice value_digits[2]; /* likewise */
    bool reads_matter;
    bool has_read;
    bool has_write;
    bool has_address;
    bool is_short; /* a number lacks digits */
};

/* A simulator may print the time with a fraction and a unit. */
ST_INLINE bool take_time(struct st_slice *line, struct ibex_row *row)
{
    struct st_slice time = st_scan_word(line);
    row->time = time;
    row->unit = st_slice_of("");
    struct st_slice rest = *line;
    st_scan_blanks(&rest);
    if (rest.length > 2 && rest.text[1] == 's' && st_is_blank(rest.text[2])) {
        row->unit = st_scan_word(line);
    }
    return time.length > 0 && time.text[0] >= '0' && time.text[0] <= '9';
}

ST_INLINE bool take_row(struct st_slice *line, struct ibex_row *row)
{
    if (!take_time(line, row)) {
        return false;
    }
    st_scan_blanks(line);
    row->cycle_digits = *line;
    if (!st_scan_decimal(line, &row->cycle) || line->length == 0 || !st_is_blank(line->text[0])) {
        return false;
    }
    row->cycle_digits.length -= line->length;
    row->pc_digits = st_log_hex(line, &row->pc);
    size_t digits = row->pc_digits == 8 || row->pc_digits == 16 ? st_log_hex(line, &row->bits) : 0;
    if ((digits != 8 && digits != 4) || line->length == 0 || !st_is_blank(line->text[0])) {
        return false;
    }

    /* If bits follow still, a logger's own time came first, and we took the cycle for the pc. */
    struct st_slice rest = *line;
    uint64_t ignored;
    digits = st_log_hex(&rest, &ignored);
    return (digits != 8 && digits != 4) || (rest.length > 0 && !st_is_blank(rest.text[0]));
}

static bool is_header(struct st_slice line)
{
    return st_log_word(&line, "Time") && st_log_word(&line, "Cycle") && st_log_find(&line, "PC");
}

static bool is_own(struct st_slice line)
{
    struct ibex_row row;
    return is_header(line) || (take_row(&line, &row) && st_slice_trim(line).length > 0);
}

/* `0x??????2a` has only its low bytes. A value with an `x` or a `z` in it is unknown. */
static bool read_value(struct st_slice text, uint64_t *value, struct ibex_effects *effects)
{
    effects->is_short = text.length < strlen("0x00000000");
    st_scan_literal(&text, "0x");
    while (st_scan_literal(&text, "?")) {
    }
    effects->digits = text;
    bool is_known = st_scan_hex(&text, value) && (text.length == 0 || text.text[0] == '+');
    effects->digits.length = is_known ? effects->digits.length - text.length : 0;
    return is_known;
}

static void note_digits(struct st_log *log, struct st_slice digits, unsigned base, size_t event)
{
    if (digits.length > 0) {
        st_log_varies(log, digits.text + digits.length, digits.length, base, event);
    }
}

static void read_effect(struct st_log *log, struct st_slice word, struct ibex_effects *effects)
{
    uint64_t reg;
    uint64_t value;
    bool is_float = word.text[0] == 'f';
    if (st_scan_literal(&word, "PA:")) {
        effects->has_address = read_value(word, &value, effects);
        effects->accesses[ST_LOAD].address = effects->accesses[ST_STORE].address =
            effects->has_address ? value : 0;
        effects->address_digits = effects->digits;
    } else if (st_slice_starts(word, "load:") || st_slice_starts(word, "store:")) {
        enum st_access_op op = word.text[0] == 's' ? ST_STORE : ST_LOAD;
        struct st_access *access = &effects->accesses[op];
        st_scan_until(&word, ':');
        access->has_value = read_value(word, &access->value, effects);
        effects->value_digits[op] = effects->digits;
    } else if (st_scan_literal(&word, is_float ? "f" : "x") && st_scan_decimal(&word, &reg) &&
               reg < 32) {
        if (st_scan_literal(&word, "=")) {
            effects->has_write = true;
            if (read_value(word, &value, effects)) {
                size_t event = st_log_next_event(log);
                st_log_write(log, (uint32_t)reg + (is_float ? ST_FIRST_FLOAT : 0), value);
                note_digits(log, effects->digits, 16, event);
            }
        } else if (!effects->reads_matter && st_scan_literal(&word, ":")) {
            read_value(word, &value, effects);
            note_digits(log, effects->digits, 16, SIZE_MAX);
            log->facts->unread_fields |= ST_FIELD_REGISTER_READS;
        } else if (!effects->has_read && st_scan_literal(&word, ":")) {
            effects->has_read = read_value(word, &effects->first_read, effects);
            log->facts->unread_fields |= ST_FIELD_REGISTER_READS;
        }
    }
}

/* Old tracers swap the words `load` and `store`, so the bits decide what an access is. */
static bool read_effects(struct st_log *log, struct st_slice rest, uint32_t bits)
{
    struct ibex *ibex = log->state;
    struct st_rv_instruction op = st_rv_decode(bits, log->facts->xlen);
    struct ibex_effects effects = {.accesses[ST_STORE].op = ST_STORE,
                                   .reads_matter = op.flow == ST_RV_JUMP_REGISTER};
    for (struct st_slice word; (word = st_scan_word(&rest)).length > 0;) {
        read_effect(log, word, &effects);
    }

    for (int i = ST_LOAD; i <= ST_STORE; i++) {
        effects.accesses[i].size = op.access_size;
        size_t event = st_log_next_event(log);
        if (effects.has_address && (i == ST_LOAD ? op.loads : op.stores)) {
            st_log_access(log, &effects.accesses[i]);
            note_digits(log, effects.address_digits, 16, event);
        }
        note_digits(log, effects.value_digits[i], 16, event + 1);
    }
    if (effects.has_address && !op.loads && !op.stores) {
        log->facts->unread_fields |= ST_FIELD_ACCESSES; /* of a custom instruction */
    }
    ibex->jumped_to_zero = op.flow == ST_RV_JUMP_REGISTER && (effects.has_read || !op.rs1) &&
                           (effects.first_read + (uint64_t)op.immediate) >> 1 == 0;

    bool lacks_some = effects.is_short || (op.rd && !effects.has_write) ||
                      (op.access_size && !effects.has_address) ||
                      (op.stores && !effects.accesses[ST_STORE].has_value);
    return !log->lines.lacks_end || !lacks_some;
}

/* No command has asked for them, so any long number may vary. */
static void skip_effects(struct st_log *log, struct st_slice rest)
{
    size_t digits = 0;
    for (size_t i = 0; i <= rest.length; i++) {
        bool is_digit = i < rest.length && st_is_hex_digit(rest.text[i]);
        if (!is_digit && digits >= 8) {
            st_log_varies(log, rest.text + i, digits, 16, SIZE_MAX);
        }
        digits = is_digit ? digits + 1 : 0;
    }
}

static void add_timing(struct st_log *log, const struct ibex_row *row)
{
    size_t event = st_log_next_event(log);
    st_log_cycle(log, row->cycle);
    note_digits(log, row->cycle_digits, 10, event);

    struct st_slice rest = row->time;
    uint64_t whole;
    st_scan_decimal(&rest, &whole);
    event = st_log_next_event(log);
    st_log_time(log, row->time, row->unit);
    note_digits(log, (struct st_slice){row->time.text, row->time.length - rest.length}, 10, event);
}

/* A Zcmp instruction has a line for each of its parts, which ends in `expand_insn: (BITS ...)`. */
static void add_instruction(struct st_log *log, const struct ibex_row *row, struct st_slice rest)
{
    struct ibex *ibex = log->state;
    uint64_t bits = row->bits;
    bool is_part = st_slice_ends(st_slice_trim(rest), ")") &&
                   st_log_find(&rest, "expand_insn: (") && st_log_hex(&rest, &bits);
    if (!is_part || ibex->expanded_pc != row->pc + 1) {
        st_log_ran(log, 0, row->pc, (uint32_t)bits, 0);
        add_timing(log, row);
    }
    log->is_repeatable = !is_part && !ibex->expanded_pc && !log->facts->time_decimals;
    ibex->expanded_pc = is_part ? row->pc + 1 : 0;
}

/* CV32E40P logs a compressed instruction as its expansion, and only the mnemonic tells. */
static void restore_compressed(struct st_log *log, struct ibex_row *row, struct st_slice rest)
{
    st_log_word(&rest, "(C)");
    st_scan_blanks(&rest);
    if (ST_UNLIKELY(st_slice_starts(rest, "c.")) && st_rv_size((uint32_t)row->bits) == 4) {
        row->bits = st_log_compress(log, row->pc, (uint32_t)row->bits, st_scan_word(&rest));
    }
}

static bool read_row(struct st_log *log, struct st_slice line)
{
    struct ibex *ibex = log->state;
    struct st_slice rest = line;
    struct ibex_row row;
    if (!take_row(&rest, &row)) {
        return is_header(line);
    }

    bool has_trapped = st_log_word(&rest, "-->");
    if (row.pc == 0 && row.bits == 0 && !has_trapped && !ibex->jumped_to_zero) {
        ibex->bubbles++;
        return true;
    }
    log->facts->has_accesses = log->facts->has_writes = true;
    st_log_tell_xlen(log, (unsigned)row.pc_digits * 4, true);
    restore_compressed(log, &row, rest);
    add_instruction(log, &row, rest);
    if (has_trapped) {
        st_log_trap(log, 0, &(struct st_trap){.epc = row.pc});
        return true;
    }

    /* Only an indirect jump's effects bear on which instructions there are. */
    bool is_jalr =
        st_rv_major((uint32_t)row.bits) == ST_RV_MAJOR_JALR || (row.bits & 0xe07f) == 0x8002;
    ibex->jumped_to_zero = false;
    if (log->options->wants_accesses || log->options->wants_writes || is_jalr ||
        log->lines.lacks_end) {
        return read_effects(log, rest, (uint32_t)row.bits);
    }
    skip_effects(log, rest);
    return true;
}

static bool read_line(struct st_log *log, struct st_slice line)
{
    const struct ibex *ibex = log->state;
    bool is_known = read_row(log, line);
    log->repeats.context = (uint32_t)ibex->jumped_to_zero << 1 | (ibex->expanded_pc != 0);
    return is_known;
}

static void warn(struct st_log *log)
{
    const struct ibex *ibex = log->state;
    if (ibex->bubbles > 0) {
        st_warn(log->options->warner,
                "%s: took each line with pc 0 and bits 0 for a pipeline bubble: %" PRIu64 " in all",
                log->facts->name, ibex->bubbles);
    }
}

static const struct st_log_dialect dialect = {
    .title = "Ibex",
    .hint = "the core retired none",
    .state_size = sizeof(struct ibex),
    .is_own = is_own,
    .read = read_line,
    .warn = warn,
};

ST_LOG_FORMAT(st_trace_format_ibex, "ibex", dialect);

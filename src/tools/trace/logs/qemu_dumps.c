/* `-d cpu`: the registers before each instruction show what the one before it wrote. */
#include "arch/riscv/decode.h"
#include "tools/trace/logs/qemu.h"

static struct st_log_event *find_before(struct st_log_events *events, size_t end, uint32_t hart)
{
    for (; end > events->at; end--) {
        struct st_log_event *event = &events->list.items[end - 1];
        if (event->hart == hart && st_log_is_instruction(event)) {
            return event;
        }
    }
    return NULL;
}

/* The dump follows the `Trace` line of the instruction that is about to run. */
static void start_dump(struct st_log *log, struct st_qemu_dumps *dumps)
{
    struct st_log_events *events = &log->events;
    dumps->behind = 0;
    if (events->list.count == events->at || st_vec_last(&events->list)->kind != ST_LOG_RAN) {
        return;
    }
    dumps->hart = st_vec_last(&events->list)->hart;
    st_vec_last(&events->list)->flags |= ST_LOG_IS_OPEN;

    size_t end = events->list.count - 1;
    struct st_log_event *writer = find_before(events, end, dumps->hart);
    if (writer && writer->kind == ST_LOG_RAN) {
        bool has_trapped = writer[1].kind == ST_LOG_TRAP && writer[1].value == writer->value &&
                           !(writer[1].flags & ST_LOG_IS_INTERRUPT);
        writer->flags &= (uint8_t)~ST_LOG_IS_OPEN;
        dumps->rd = has_trapped ? 0 : st_rv_decode(writer->number, log->facts->xlen).rd;
        dumps->behind = end - (size_t)(writer - events->list.items);
    }
}

static void note_register(struct st_log *log, struct st_qemu_dumps *dumps, uint32_t reg,
                          uint64_t value)
{
    struct st_log_events *events = &log->events;
    st_must(st_vec_extend(&dumps->harts, dumps->hart + 1));
    struct st_qemu_registers *registers = &dumps->harts.items[dumps->hart];
    bool has_changed = (registers->known >> reg & 1) && registers->values[reg] != value;
    registers->values[reg] = value;
    registers->known |= 1ULL << reg;

    size_t count = events->list.count;
    if ((has_changed || reg == dumps->rd) && dumps->behind > 0 &&
        dumps->behind < count - events->at) {
        st_log_write(log, reg, value);
        if (events->list.count > count) {
            st_log_move_back(events, dumps->behind);
        }
    }
}

/* Takes `x5/t0  0000002a` or `f5/ft5 ...`, and returns how many digits the value has, or 0. */
static size_t take_register(struct st_slice *line, uint32_t *reg, uint64_t *value)
{
    uint64_t number;
    bool is_float = st_log_word(line, "f");
    if ((!is_float && !st_scan_literal(line, "x")) || !st_scan_decimal(line, &number) ||
        number >= 32 || !st_scan_literal(line, "/")) {
        return 0;
    }
    *reg = (uint32_t)number + (is_float ? ST_FIRST_FLOAT : 0);
    st_scan_word(line);
    size_t digits = st_log_hex(line, value);
    return digits == 8 || digits == 16 ? digits : 0;
}

/*
 * The field of ` mstatus  00000000`, ` V      =   0`, a vector register, or QEMU 11's ` priv  M`
 * and ` V  0`; or 0 for any other line.
 */
static unsigned field_of_state(struct st_slice line)
{
    struct st_slice name = st_scan_word(&line);
    if (name.length == 0) {
        return 0;
    }
    uint64_t value;
    bool has_equals = st_log_word(&line, "=");
    if (st_slice_is(name, "priv")) {
        return st_slice_trim(line).length <= strlen("VS") ? ST_FIELD_PRIVILEGE : 0;
    }
    if (has_equals || st_slice_is(name, "V") || st_slice_is(name, "elp")) {
        return st_log_hex(&line, &value) == 1 ? ST_FIELD_PRIVILEGE : 0;
    }
    size_t digits = 0;
    while (digits < line.length && st_is_hex_digit(line.text[digits])) {
        digits++;
    }
    if (digits == 0 || digits % 8 != 0 || st_slice_trim(line).length != digits) {
        return 0;
    }
    return st_scan_literal(&name, "v") && st_scan_decimal(&name, &value) ? ST_FIELD_VECTORS
                                                                         : ST_FIELD_CSRS;
}

bool st_qemu_read_dump(struct st_log *log, struct st_qemu_dumps *dumps, struct st_slice line,
                       bool has_writes)
{
    struct st_slice rest = line;
    uint32_t reg;
    uint64_t value;
    if (st_log_word(&rest, "pc ")) {
        if (!st_log_hex(&rest, &value) || st_slice_trim(rest).length > 0) {
            return false;
        }
        log->facts->has_writes |= has_writes;
        if (has_writes && log->options->wants_writes) {
            start_dump(log, dumps);
        }
        return true;
    }

    size_t digits = take_register(&rest, &reg, &value);
    if (digits == 0) {
        unsigned field = field_of_state(line);
        log->facts->unread_fields |= field;
        return field != 0;
    }
    log->facts->has_wide_floats |= reg >= ST_FIRST_FLOAT && digits == 16;
    log->facts->unread_fields |= has_writes ? 0 : ST_FIELD_REGISTERS;
    if (reg == 0) { /* and not the pc, which some builds of QEMU 11 do not pad */
        st_log_tell_xlen(log, (unsigned)digits * 4, !log->lines.lacks_end);
    }

    /* An RV64 value that is cut in half looks like a whole one of RV32. */
    if (has_writes && log->options->wants_writes && !log->lines.lacks_end) {
        do {
            note_register(log, dumps, reg, value);
        } while (take_register(&rest, &reg, &value));
    }
    return true;
}

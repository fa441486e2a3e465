/*
 * Spike's log. `-l` prints an instruction before it runs, and `--log-commits` after it retired:
 *
 *   core   0: 0x80000010 (0x00052283) lw      t0, 0(a0)
 *   core   0: 3 0x80000010 (0x00052283) x5  0x0000002a mem 0x80001000
 */
#include <stdio.h>

#include "arch/riscv/decode.h"
#include "tools/trace/logs/log.h"

#define MOST_COPIES UINT32_MAX
#define BOOT_LOAD_PC 0x100c
#define BOOT_LOAD_WORD 0x0182a283 /* lw t0, 24(t0); RV64 has ld there */

struct spike {
    uint32_t hart; /* of the line before: old commit lines name none */
    bool has_commits;
    bool is_version1; /* 1.0, which counts executions in hexadecimal */
    char verdict[64];
    struct st_log_event announced[ST_MAX_HARTS]; /* kept only when another hart takes over */
    uint64_t late_writes[ST_FIRST_CSR]; /* by register: the event that awaits a value, plus 1 */
};

struct spike_instruction {
    uint64_t pc;
    uint64_t bits;
    size_t pc_digits;
    bool is_commit;
    bool names_hart;
    int privilege; /* of a commit */
};

static const char *const exceptions[] = {
    "instruction_address_misaligned",
    "instruction_access_fault",
    "illegal_instruction",
    "breakpoint",
    "load_address_misaligned",
    "load_access_fault",
    "store_address_misaligned",
    "store_access_fault",
    "user_ecall",
    "supervisor_ecall",
    "virtual_supervisor_ecall",
    "machine_ecall",
    "instruction_page_fault",
    "load_page_fault",
    [15] = "store_page_fault",
    "double_trap",
    [18] = "software_check",
    [20] = "instruction_guest_page_fault",
    "load_guest_page_fault",
    "virtual_instruction",
    "store_guest_page_fault",
};

ST_INLINE bool take_core(struct st_slice *line, uint32_t *hart)
{
    return st_scan_literal(line, "core") && st_log_hart(line, hart) && st_scan_literal(line, ":");
}

ST_INLINE bool take_instruction(struct st_slice *line, struct spike_instruction *out)
{
    struct st_slice rest = *line;
    st_scan_blanks(&rest);
    out->is_commit =
        rest.length > 1 && rest.text[0] >= '0' && rest.text[0] <= '3' && st_is_blank(rest.text[1]);
    out->privilege = out->is_commit ? rest.text[0] - '0' : -1;
    st_scan_drop(&rest, out->is_commit);
    out->pc_digits = st_log_hex(&rest, &out->pc);
    if (out->pc_digits < 8 || !st_log_word(&rest, "(") || !st_log_hex(&rest, &out->bits) ||
        !st_scan_literal(&rest, ")")) {
        return false;
    }
    *line = rest;
    return true;
}

static bool is_own(struct st_slice line)
{
    uint32_t hart;
    struct spike_instruction instruction;
    bool has_core = st_slice_starts(line, "core");
    return (!has_core || take_core(&line, &hart)) && take_instruction(&line, &instruction) &&
           (has_core || instruction.is_commit);
}

/* What the fields of a commit line have told so far. */
struct commit {
    struct st_slice rest;
    uint32_t bits;
    size_t last_digits; /* of the line's last number */
    uint8_t element_size;
    uint64_t vtype;
    bool has_write;
    bool has_load;
    bool has_store;
    bool is_unusual; /* it is not worth learning */
};

/*
 * The instruction tells the size, and Spike lists a wider access in parts of 8 bytes. It gives a
 * stored value just its own digits, so other digits show a core's wrong size. But some test benches
 * print the whole bus.
 */
static uint8_t size_of(const struct st_log *log, const struct commit *commit, size_t value_digits)
{
    unsigned xlen = log->facts->xlen;
    size_t shown = (value_digits + 1) / 2;
    if (shown && shown < xlen / 8) {
        return (uint8_t)shown;
    }
    size_t size = st_rv_access_size(commit->bits, xlen, shown > 0);
    if (shown) {
        return (uint8_t)(size ? st_min(size, shown) : shown);
    }
    return size ? (uint8_t)st_min(size, 8) : commit->element_size;
}

static bool read_access(struct st_log *log, struct commit *commit)
{
    struct st_access access = {0};
    size_t digits = 0;
    size_t address_digits = commit->last_digits = st_log_hex(&commit->rest, &access.address);
    const char *address_end = commit->rest.text;
    if (!address_digits) {
        return false;
    }
    st_scan_blanks(&commit->rest);
    if (st_slice_starts(commit->rest, "0")) {
        digits = st_log_hex(&commit->rest, &access.value);
        if (!digits) {
            return false;
        }
        access.op = ST_STORE;
        access.has_value = true;
        commit->last_digits = digits;
    }
    access.size = log->options->wants_accesses ? size_of(log, commit, digits) : 0;
    *(access.has_value ? &commit->has_store : &commit->has_load) = true;

    size_t event = st_log_next_event(log);
    st_log_access(log, &access);
    st_log_varies(log, address_end, address_digits, 16, event);
    if (digits) {
        st_log_varies(log, commit->rest.text, digits, 16, event + 1);
        commit->is_unusual |= *(commit->rest.text - digits - 1) != 'x';
    }
    return true;
}

/* A word of `e32 m1 l4` or `e8 mf2 l1`. vtype has the logarithms of the first two. */
static void read_vector_setting(struct st_log *log, struct commit *commit, char kind,
                                bool is_fraction, uint64_t number)
{
    uint64_t power = st_bit_width(number) - 1;
    if (kind == 'e') {
        commit->element_size = (uint8_t)st_min(number / 8, 8);
        commit->vtype = (power - 3) << 3;
    } else if (kind == 'm') {
        commit->vtype |= (is_fraction ? 0 - power : power) & 7;
    } else if (log->options->wants_all_state) {
        st_log_write(log, ST_USED_VTYPE, commit->vtype);
        st_log_write(log, ST_USED_VL, number);
    }
}

/*
 * Rocket's commit log has `x10 p10 0xXXXXXXXX` for a result that comes late, and then a line
 * `x10 p10 0x00000007`. Until that, the write is an event that says nothing.
 */
static bool await_value(struct st_log *log, uint32_t reg, struct st_slice *rest)
{
    struct spike *spike = log->state;
    struct st_log_events *events = &log->events;
    if (reg >= ST_FIRST_CSR || !st_log_find(rest, "0xX")) {
        return false;
    }
    st_scan_word(rest);
    if (log->options->wants_writes && reg != ST_RV_ZERO) {
        st_log_add(events, (struct st_log_event){.number = reg, .kind = ST_LOG_DETAIL});
        spike->late_writes[reg] = events->dropped + events->list.count;
    }
    return true;
}

static bool read_late_value(struct st_log *log, struct st_slice line)
{
    struct spike *spike = log->state;
    struct st_log_events *events = &log->events;
    bool is_float = st_scan_literal(&line, "f");
    uint32_t reg;
    uint32_t tag;
    uint64_t value;
    if ((!is_float && !st_scan_literal(&line, "x")) || !st_log_hart(&line, &reg) || reg >= 32 ||
        !st_log_word(&line, "p") || !st_log_hart(&line, &tag) || !st_log_hex(&line, &value)) {
        return false;
    }
    reg += is_float ? ST_FIRST_FLOAT : 0;
    uint64_t place = spike->late_writes[reg] - 1 - events->dropped;
    if (place >= events->at && place < events->list.count &&
        events->list.items[place].kind == ST_LOG_DETAIL &&
        events->list.items[place].number == reg) {
        events->list.items[place] = (struct st_log_event){value, reg, .kind = ST_LOG_WRITE};
    }
    return true;
}

static void add_write(struct st_log *log, const struct commit *commit, uint32_t reg, uint64_t value)
{
    size_t event = st_log_next_event(log);
    st_log_write(log, reg, value);
    st_log_varies(log, commit->rest.text, commit->last_digits, 16, event);
}

/* The rest of a field whose letter is any but `x`, or of one whose value comes late. */
static ST_NOINLINE bool read_other_field(struct st_log *log, struct commit *commit, char kind,
                                         uint64_t number)
{
    struct st_slice *rest = &commit->rest;
    if (kind == 'c' && st_slice_starts(*rest, "_")) {
        st_scan_word(rest);
    }
    if (!kind || !strchr("xfvc", kind) || number >= (kind == 'c' ? ST_CSR_COUNT : 32)) {
        return false;
    }

    uint32_t reg = (uint32_t)number + (kind == 'x'   ? 0
                                       : kind == 'f' ? ST_FIRST_FLOAT
                                       : kind == 'v' ? ST_FIRST_VECTOR
                                                     : ST_FIRST_CSR);
    uint64_t value = 0;
    commit->last_digits = kind == 'v' ? 0 : st_log_hex(rest, &value);
    commit->has_write |= kind != 'c';
    commit->is_unusual |= !commit->last_digits;
    if (!commit->last_digits && st_slice_starts(*rest, "p")) {
        return await_value(log, reg, rest);
    }
    log->facts->has_wide_floats |= kind == 'f' && commit->last_digits != 8;
    if (!commit->last_digits) {
        return (kind == 'v' || kind == 'f') && st_log_wide_write(log, reg, st_scan_word(rest));
    }
    add_write(log, commit, reg, value);
    return true;
}

/* `x5 0x...`, `x 5 0x...`, `f5`, `v5` or `c773_mtvec`; or a word of the vector setting. */
static bool read_field(struct st_log *log, struct commit *commit)
{
    struct st_slice *rest = &commit->rest;
    char kind = rest->text[0];
    uint64_t number;
    uint64_t value;
    st_scan_drop(rest, 1);
    bool is_fraction = st_scan_literal(rest, kind == 'm' ? "f" : " ");
    if (!st_scan_decimal(rest, &number)) {
        return false;
    }
    if (ST_LIKELY(kind == 'x' && number < 32) && (commit->last_digits = st_log_hex(rest, &value))) {
        commit->has_write = true;
        if (!log->lines.lacks_end) {
            st_log_tell_xlen(log, commit->last_digits > 8 ? 64 : 32, true);
        }
        add_write(log, commit, (uint32_t)number, value);
        return true;
    }
    if (kind == 'e' || kind == 'm' || kind == 'l') {
        read_vector_setting(log, commit, kind, is_fraction, number);
        return true;
    }
    return read_other_field(log, commit, kind, number);
}

/* A line that lacks its end is whole if it has all that its instruction must do. */
static bool is_whole(const struct st_log *log, const struct commit *commit, uint32_t bits)
{
    unsigned xlen = log->facts->xlen;
    struct st_rv_instruction op = st_rv_decode(bits, xlen);
    bool lacks_access = log->facts->has_accesses && ((op.loads && !commit->has_load) ||
                                                     (op.stores && !commit->has_store && !op.rd));
    if (op.is_vector) {
        return false; /* the bits do not tell how much it does */
    }
    size_t digits = commit->has_store ? 2U * op.access_size : xlen / 4;
    return (!op.rd || commit->has_write) && !lacks_access &&
           (!commit->last_digits || commit->last_digits >= digits);
}

static void update_context(struct st_log *log)
{
    const struct spike *spike = log->state;
    log->repeats.context = spike->hart << 8 | log->privileges[spike->hart];
}

static bool read_commit(struct st_log *log, const struct spike_instruction *in,
                        struct st_slice rest)
{
    struct spike *spike = log->state;
    spike->has_commits = log->facts->has_writes = true;

    /* Cores that imitate the old lines, which name no hart, may pad the pc of RV32. */
    st_log_tell_xlen(log, in->pc_digits == 8 ? 32 : 64, in->pc_digits == 8 || in->names_hart);

    log->events.pc_mask = st_rv_wrap(UINT64_MAX, log->facts->xlen);
    st_log_ran(log, spike->hart, in->pc, (uint32_t)in->bits, ST_LOG_COMPLETES);

    struct commit commit = {.rest = rest, .bits = (uint32_t)in->bits};
    for (st_scan_blanks(&commit.rest); commit.rest.length > 0; st_scan_blanks(&commit.rest)) {
        if (st_scan_literal(&commit.rest, "mem") ? !read_access(log, &commit)
                                                 : !read_field(log, &commit)) {
            return false;
        }
    }
    if (log->lines.lacks_end && !is_whole(log, &commit, (uint32_t)in->bits)) {
        return false;
    }
    st_log_privilege(log, spike->hart, in->privilege);
    update_context(log);
    log->is_repeatable = !commit.is_unusual;
    return true;
}

static bool read_announcement(struct st_log *log, const struct spike_instruction *in)
{
    struct spike *spike = log->state;
    bool is_rv32 = in->pc_digits == 8 || (in->pc == BOOT_LOAD_PC && in->bits == BOOT_LOAD_WORD);
    st_log_tell_xlen(log, is_rv32 ? 32 : 64, is_rv32);
    spike->is_version1 |= in->pc_digits == 16 && log->facts->xlen == 32;
    log->facts->has_traps = true;
    st_log_ran(log, spike->hart, in->pc, (uint32_t)in->bits, ST_LOG_IS_OPEN);
    log->is_repeatable = true;
    return true;
}

static bool read_exception(struct st_log *log, struct st_slice line)
{
    const struct spike *spike = log->state;
    struct st_trap trap = {0};
    struct st_slice name = st_slice_trim(st_scan_until(&line, ','));
    size_t digits = st_log_word(&line, "epc") ? st_log_hex(&line, &trap.epc) : 0;
    if (digits != 8 && digits != 16) {
        return false;
    }

    trap.is_interrupt = st_scan_literal(&name, "interrupt #");
    if (trap.is_interrupt || st_scan_literal(&name, "trap #")) {
        trap.has_cause = st_scan_decimal(&name, &trap.cause);
    } else if (st_scan_literal(&name, "trap_")) {
        for (size_t i = 0; i < ST_COUNT(exceptions); i++) {
            if (exceptions[i] && st_slice_is(name, exceptions[i])) {
                trap.cause = i;
                trap.has_cause = true;
            }
        }
    }
    log->facts->unread_fields |= trap.has_cause ? 0 : ST_FIELD_UNKNOWN_TEXT;
    st_log_trap(log, spike->hart, &trap);
    return true;
}

static bool read_tval(struct st_log *log, struct st_slice line)
{
    struct st_log_events *events = &log->events;
    uint64_t tval;
    size_t digits = st_log_hex(&line, &tval);
    if (digits != 8 && digits != 16) {
        return false;
    }
    if (events->list.count >= 3 && st_vec_last(&events->list)[-2].kind == ST_LOG_TRAP) {
        st_vec_last(&events->list)->value = tval;
        st_vec_last(&events->list)->flags |= ST_LOG_IS_KNOWN;
    }
    return true;
}

/* `-l` prints a jump to itself once. Commit lines, if there are any, have told of each pass. */
static bool read_executions(struct st_log *log, struct st_slice line)
{
    const struct spike *spike = log->state;
    struct st_slice word = st_scan_word(&line);
    struct st_slice digits = word;
    uint64_t count = 0;
    if (spike->is_version1 || !st_scan_decimal(&digits, &count) || digits.length > 0) {
        digits = word;
        st_scan_hex(&digits, &count);
    }
    if (digits.length > 0 || count == 0 || count > MOST_COPIES || !st_log_word(&line, "times")) {
        return false;
    }

    const struct st_log_event *newest = st_log_newest(&log->events, spike->hart);
    log->copied = newest ? *newest : spike->announced[spike->hart];
    log->copies = spike->has_commits || !log->copied.number ? 0 : count - 1;
    return true;
}

static bool read_verdict(struct st_log *log, struct st_slice line)
{
    struct spike *spike = log->state;
    if (!st_slice_starts(line, "*** FAILED ***")) {
        return st_slice_starts(line, "warning: tohost and fromhost symbols not in ELF");
    }
    (void)snprintf(spike->verdict, sizeof spike->verdict, "%.*s", (int)line.length, line.text);
    log->facts->verdict = spike->verdict;
    log->facts->has_failed = true;
    return true;
}

static bool read_line(struct st_log *log, struct st_slice line)
{
    struct spike *spike = log->state;
    struct spike_instruction instruction = {.names_hart = st_slice_starts(line, "core")};
    uint32_t hart;
    log->facts->omits_traps = true;
    if (!instruction.names_hart) {
        if (!take_instruction(&line, &instruction)) {
            return read_verdict(log, line) || read_late_value(log, line);
        }
        return instruction.is_commit && read_commit(log, &instruction, line);
    }
    if (!take_core(&line, &hart)) {
        return false;
    }
    if (hart != spike->hart) {
        const struct st_log_event *newest = st_log_newest(&log->events, spike->hart);
        spike->announced[spike->hart] = newest ? *newest : spike->announced[spike->hart];
        spike->hart = hart;
        update_context(log);
    }

    if (take_instruction(&line, &instruction)) {
        log->facts->has_accesses |= instruction.is_commit; /* some older versions lack `mem` */
        return instruction.is_commit ? read_commit(log, &instruction, line)
                                     : read_announcement(log, &instruction);
    }
    if (st_log_word(&line, "exception")) {
        return read_exception(log, line);
    }
    if (st_log_word(&line, "tval") || st_log_word(&line, "badaddr")) {
        return read_tval(log, line);
    }
    return st_log_word(&line, "Executed") ? read_executions(log, line) : st_log_word(&line, ">>>>");
}

static const struct st_log_dialect dialect = {
    .title = "Spike",
    .hint = "run it with -l, --log-commits or both",
    .state_size = sizeof(struct spike),
    .is_own = is_own,
    .read = read_line,
};

ST_LOG_FORMAT(st_trace_format_spike, "spike", dialect);

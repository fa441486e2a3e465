/* NEMU's log: `0x8000000c: 01 00 00 ef jal 0x10`, between `[file:line function] text` lines. */
#include <inttypes.h>
#include <stdio.h>

#include "tools/trace/logs/log.h"

struct nemu {
    char verdict[64];
    bool has_count;
};

struct nemu_instruction {
    uint64_t pc;
    uint32_t bits;
    size_t pc_digits;
};

static bool take_byte(struct st_slice *in, uint32_t *bits)
{
    struct st_slice rest = *in;
    uint64_t byte;
    if (rest.length == 0 || !st_is_blank(rest.text[0]) || st_log_hex(&rest, &byte) != 2 ||
        (rest.length > 0 && !st_is_blank(rest.text[0]))) {
        return false;
    }
    *bits = *bits << 8 | (uint32_t)byte;
    *in = rest;
    return true;
}

/* The text after the bytes differs from version to version, so it is never used. */
static bool parse_instruction(struct st_slice line, struct nemu_instruction *out)
{
    if (line.length < 2 || line.text[0] != '0' || (line.text[1] | 0x20) != 'x') {
        return false;
    }
    out->pc_digits = st_log_hex(&line, &out->pc);
    if ((out->pc_digits != 8 && out->pc_digits != 16) || !st_scan_literal(&line, ":")) {
        return false;
    }

    unsigned count = 0;
    for (out->bits = 0; take_byte(&line, &out->bits);) {
        count++;
    }
    /* Two bytes with next to nothing after them are the start of four. */
    return count == 4 || (count == 2 && (out->bits & 3) != 3 && line.length > 2);
}

/* Takes `[src/cpu/cpu-exec.c:201 cpu_exec]`. */
static bool take_place(struct st_slice *line)
{
    if (!st_scan_literal(line, "[")) {
        return false;
    }
    struct st_slice place = st_scan_until(line, ']');
    struct st_slice file = st_scan_until(&place, ':');
    uint64_t number;
    return memchr(file.text, '.', file.length) && st_scan_decimal(&place, &number) &&
           st_scan_literal(&place, " ");
}

static bool is_own(struct st_slice line)
{
    struct nemu_instruction instruction;
    return parse_instruction(line, &instruction) ||
           (take_place(&line) && st_log_word(&line, "Log is written to"));
}

/* The locale puts a comma, a point or a kind of space between thousands. */
static uint64_t read_grouped(struct st_slice text)
{
    uint64_t count = 0;
    for (size_t i = 0; i < text.length && count < UINT64_MAX / 16; i++) {
        unsigned digit = (unsigned)(text.text[i] - '0');
        count = digit < 10 ? count * 10 + digit : count;
    }
    return count;
}

static void read_message(struct st_log *log, struct st_slice text)
{
    struct nemu *nemu = log->state;
    if (st_log_word(&text, "total guest instructions =")) {
        nemu->has_count = true;
        log->facts->stated_count = log->lines.lacks_end ? 0 : read_grouped(text);
    } else if (st_log_word(&text, "nemu: ") &&
               (st_slice_starts(text, "HIT ") || st_slice_starts(text, "ABORT"))) {
        text = st_slice_trim(text);
        (void)snprintf(nemu->verdict, sizeof nemu->verdict, "%.*s", (int)text.length, text.text);
        log->facts->verdict = nemu->verdict;
        log->facts->has_failed = !st_slice_starts(text, "HIT GOOD TRAP");
        st_repeats_forget(&log->repeats);
    }
}

static bool is_greeting(struct st_slice line)
{
    return (st_slice_starts(line, "Welcome to ") && st_log_find(&line, "-NEMU!")) ||
           st_slice_starts(line, "For help, type");
}

static bool read_line(struct st_log *log, struct st_slice line)
{
    struct nemu_instruction instruction;
    if (parse_instruction(line, &instruction)) {
        if (log->facts->verdict) {
            return false; /* a dump of the emulator's own ring */
        }
        st_log_tell_xlen(log, (unsigned)instruction.pc_digits * 4, true);
        st_log_ran(log, 0, instruction.pc, instruction.bits, 0);
        log->is_repeatable = true;
        return true;
    }

    struct st_slice text = line;
    if (take_place(&text)) {
        read_message(log, text);
        return true;
    }
    return is_greeting(line);
}

/* Past TRACE_END, NEMU drops every line, even its closing ones. */
static void end(struct st_log *log)
{
    const struct nemu *nemu = log->state;
    log->facts->is_cut = !log->facts->verdict && !nemu->has_count;
}

static void warn(struct st_log *log)
{
    const struct st_trace_facts *facts = log->facts;
    bool is_all_read = log->has_ended && log->events.at == log->events.list.count;
    if (is_all_read && facts->is_cut) {
        st_warn(
            log->options->warner,
            "%s: the log is cut: it has neither a verdict nor a count, so NEMU may have run on; "
            "raise TRACE_END in its menuconfig",
            facts->name);
    } else if (is_all_read && facts->stated_count && facts->stated_count != facts->count) {
        st_warn(log->options->warner,
                "%s: NEMU ran %" PRIu64 " instructions and logged %" PRIu64 "%s", facts->name,
                facts->stated_count, facts->count,
                facts->count < facts->stated_count ? "; raise TRACE_END in its menuconfig" : "");
    }
}

static const struct st_log_dialect dialect = {
    .title = "NEMU",
    .hint = "turn ITRACE on in its menuconfig",
    .state_size = sizeof(struct nemu),
    .is_own = is_own,
    .read = read_line,
    .end = end,
    .warn = warn,
};

ST_LOG_FORMAT(st_trace_format_nemu, "nemu", dialect);

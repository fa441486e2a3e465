#include "tools/trace/logs/log.h"

#include <inttypes.h>
#include <stdio.h>

#include "arch/riscv/decode.h"
#include "base/buffer.h"
#include "io/plain.h"
#include "tools/trace/lib/program/program.h"
#include "tools/trace/logs/other_build.h"

#define EVENTS_AT_ONCE 16384
#define MOST_PREFIXES 12
#define MOST_DECIMALS 6

/* With one hart, a line changes at most QEMU's last block. With more, other harts come between. */
#define HELD_FOR_ONE_HART 1024
#define HELD_FOR_SEVERAL 65536

void st_log_write(struct st_log *log, uint32_t reg, uint64_t value)
{
    log->facts->has_writes = true;
    if (log->options->wants_writes && reg != ST_RV_ZERO) {
        st_log_add(&log->events, (struct st_log_event){value, reg, .kind = ST_LOG_WRITE});
    }
}

bool st_log_wide_write(struct st_log *log, uint32_t reg, struct st_slice digits)
{
    bool ok = st_scan_literal(&digits, "0x") || st_scan_literal(&digits, "0X");
    for (; ok && log->options->wants_all_state && digits.length > 0; reg = ST_HIGHER_BITS) {
        size_t count = st_min(digits.length, 16);
        digits.length -= count;
        struct st_slice word = {digits.text + digits.length, count};
        uint64_t value = 0;
        ok = st_scan_hex(&word, &value) && word.length == 0;
        st_log_write(log, reg, value);
    }
    return ok;
}

static void add_detail(struct st_log *log, uint64_t value, bool is_known)
{
    st_log_add(&log->events, (struct st_log_event){value, .kind = ST_LOG_DETAIL,
                                                   .flags = is_known ? ST_LOG_IS_KNOWN : 0});
}

void st_log_access(struct st_log *log, const struct st_access *access)
{
    log->facts->has_accesses = true;
    if (log->options->wants_accesses) {
        uint8_t kind = access->op == ST_STORE ? ST_LOG_STORE : ST_LOG_LOAD;
        st_log_add(&log->events, (struct st_log_event){access->address, access->size, 0, kind,
                                                       access->is_device ? ST_LOG_IS_DEVICE : 0});
        add_detail(log, access->value, access->has_value);
    }
}

void st_log_trap(struct st_log *log, uint32_t hart, const struct st_trap *trap)
{
    uint8_t flags = (trap->is_interrupt ? ST_LOG_IS_INTERRUPT : 0) |
                    (trap->may_be_exception ? ST_LOG_MAY_BE_EXCEPTION : 0);
    st_log_add(&log->events,
               (struct st_log_event){trap->epc, 0, (uint16_t)hart, ST_LOG_TRAP, flags});
    add_detail(log, trap->cause, trap->has_cause);
    add_detail(log, trap->tval, trap->has_tval);
}

void st_log_exception(struct st_log *log, uint32_t hart, const struct st_trap *trap, uint32_t bits)
{
    if (!trap->has_cause || !st_log_is_fetch_fault(trap->cause)) {
        st_log_ran(log, hart, trap->epc, bits, 0);
    }
    st_log_trap(log, hart, trap);
}

void st_log_cycle(struct st_log *log, uint64_t cycle)
{
    log->facts->has_cycles = true;
    log->facts->unread_fields |= ST_FIELD_CYCLES;
    if (log->options->wants_timings) {
        st_log_add(&log->events, (struct st_log_event){cycle, .kind = ST_LOG_CYCLE});
    }
}

/* The first time sets the unit and the decimals of all, as a simulator's $timeformat does. */
void st_log_time(struct st_log *log, struct st_slice number, struct st_slice unit)
{
    struct st_trace_facts *facts = log->facts;
    uint64_t time;
    if (!log->options->wants_timings || !st_scan_decimal(&number, &time)) {
        return;
    }
    size_t decimals = 0;
    st_scan_literal(&number, ".");
    while (decimals < number.length && (unsigned)(number.text[decimals] - '0') < 10) {
        decimals++;
    }

    if (!facts->has_times) {
        facts->has_times = true;
        facts->time_decimals = (uint8_t)st_min(decimals, MOST_DECIMALS);
        unit = unit.length ? unit
                           : (struct st_slice){number.text + decimals, number.length - decimals};
        bool is_unit = unit.length == 2 && unit.text[1] == 's' && unit.text[0] &&
                       strchr("fpnum", unit.text[0]);
        memcpy(facts->time_unit, unit.text, is_unit ? unit.length : 0);
    }
    for (size_t i = 0; i < facts->time_decimals; i++) {
        time = time * 10 + (i < decimals ? (unsigned)(number.text[i] - '0') : 0);
    }
    st_log_add(&log->events, (struct st_log_event){time, .kind = ST_LOG_TIME});
}

/* As st_plain_text, and without a leading prompt. */
static struct st_slice strip_prompts(struct st_slice line, struct st_buffer *scratch)
{
    line = st_plain_text(line, scratch);
    while (st_scan_literal(&line, "(spike) ") || st_scan_literal(&line, "(nemu) ") ||
           st_scan_literal(&line, "(qemu) ")) {
    }
    return line;
}

/* Takes indentation, or one word that a logger may have put first: a time, a level or a name. */
static bool drop_prefix(struct st_slice *line)
{
    if (line->length == 0) {
        return false;
    }
    if (st_is_blank(line->text[0])) {
        st_scan_blanks(line);
        return true;
    }
    if (line->text[0] == '[') {
        st_scan_until(line, ']');
        return true;
    }

    /* An arrow is no prefix: it marks a line in a dump of instructions that ran earlier. */
    struct st_slice word = st_scan_word(line);
    return !st_slice_ends(word, "->") && !st_slice_ends(word, "=>");
}

bool st_log_recognize(struct st_slice head, const struct st_log_dialect *dialect,
                      bool past_prefixes)
{
    unsigned most_prefixes = past_prefixes ? MOST_PREFIXES : 0;
    ST_CLEANUP(st_lines_free) struct st_lines lines;
    st_lines_init_text(&lines, &head);
    ST_CLEANUP(st_buffer_free) struct st_buffer scratch = {0};
    struct st_error ignored;
    struct st_slice line;
    bool found = false;
    while (!found && st_lines_next(&lines, true, &line, &ignored) == ST_LINE) {
        line = strip_prompts(line, &scratch);
        found = dialect->is_own(line);
        for (unsigned i = 0; !found && i < most_prefixes && drop_prefix(&line); i++) {
            found = dialect->is_own(line);
        }
    }
    return found;
}

static bool try_line(struct st_log *log, struct st_slice line)
{
    size_t count = log->events.list.count;
    log->is_repeatable = false;
    log->value_count = 0;
    if (line.length > 0 && log->dialect->read(log, line)) {
        return true;
    }
    log->events.list.count = count;
    log->is_repeatable = false;
    return false;
}

static ST_COLD void note_unknown(struct st_log *log, struct st_slice line)
{
    if (log->lines.lacks_end) {
        log->cut_line = log->lines.number;
    } else if (log->unknown_count++ == 0) {
        log->facts->unread_fields |= ST_FIELD_UNKNOWN_TEXT;
        log->first_unknown_number = log->lines.number;
        bool is_long = line.length >= sizeof log->first_unknown;
        int length = (int)(is_long ? sizeof log->first_unknown - 4 : line.length);
        (void)snprintf(log->first_unknown, sizeof log->first_unknown, "%.*s%s", length, line.text,
                       is_long ? "..." : "");
    }
}

static void parse_line(struct st_log *log)
{
    struct st_slice plain = strip_prompts(log->line, &log->plain);
    if (ST_LIKELY(try_line(log, plain))) {
        return;
    }

    struct st_slice rest = plain;
    for (unsigned i = 0; log->has_prefixes && i < MOST_PREFIXES; i++) {
        if (!drop_prefix(&rest)) {
            break;
        }
        if (try_line(log, rest)) {
            log->is_repeatable = false; /* most prefixes hold a time */
            return;
        }
    }
    if (st_slice_trim(plain).length > 0) {
        note_unknown(log, plain);
    }
}

static void learn_line(struct st_log *log)
{
    struct st_parsed_line line = {
        .text = {log->line.text, (size_t)(st_lines_peek(&log->lines).text - log->line.text)},
        .events = log->events.list.items + log->line_event,
        .event_count = log->events.list.count - log->line_event,
        .values = log->values,
        .value_count = log->value_count,
    };

    /* The size of an access may depend on the XLEN. */
    if (line.text.text[line.text.length - 1] == '\n' && line.value_count <= ST_MOST_LINE_VALUES &&
        (line.value_count == 0 || log->is_xlen_sure)) {
        st_repeats_add(&log->repeats, &line);
    }
}

static void read_line(struct st_log *log, struct st_slice line)
{
    struct st_log_events *events = &log->events;
    uint32_t context = log->repeats.context;
    size_t first = events->list.count;
    log->line = line;
    log->line_event = first;
    parse_line(log);
    if (log->is_repeatable && log->repeats.context == context) {
        learn_line(log);
    }

    struct st_log_event *list = events->list.items;
    if (first > events->at && first < events->list.count &&
        st_log_completes(events, &list[first], &list[first - 1])) {
        memmove(&list[first - 1], &list[first], (events->list.count - first) * sizeof *list);
        events->list.count--;
    }
}

static size_t held_back(const struct st_log *log)
{
    if (log->has_ended) {
        return 0;
    }
    return log->has_several_harts ? HELD_FOR_SEVERAL : HELD_FOR_ONE_HART;
}

static bool read_events(struct st_log *log, struct st_error *err)
{
    struct st_log_events *events = &log->events;
    st_log_drop_taken(events);

    size_t goal = events->list.count + st_max(EVENTS_AT_ONCE, held_back(log));
    while (events->list.count < goal && !log->has_ended) {
        if (ST_UNLIKELY(log->copies > 0)) {
            st_log_add(events, log->copied);
            log->copies--;
            continue;
        }
        if (!log->is_replay_paused) {
            st_repeats_replay(&log->repeats, &log->lines, events, goal - events->list.count);
        }

        struct st_slice line;
        enum st_line_status status = st_lines_next(&log->lines, true, &line, err);
        if (ST_LIKELY(status == ST_LINE)) {
            read_line(log, line);
        } else if (status == ST_LINE_TOO_LONG) {
            note_unknown(log, st_slice_of("(over 16 MiB)"));
        } else if (status == ST_LINE_FAILED) {
            return st_fail_in(err, "after line %" PRIu64, log->lines.number);
        }
        log->has_ended = status == ST_LINE_END;
        if (log->has_ended && log->dialect->end) {
            log->dialect->end(log);
        }
    }
    st_must(!log->plain.failed);
    return true;
}

/* RV64 code soon has an instruction that RV32 lacks, or goes straight on from RV32's c.jal. */
static unsigned guess_xlen(const struct st_log_events *events)
{
    const struct st_log_event *last = NULL;
    ST_VEC_EACH (event, &events->list) {
        if (event->kind != ST_LOG_RAN) {
            continue;
        }
        if (event->value > UINT32_MAX ||
            (!st_rv_decode(event->number, 32).name && st_rv_decode(event->number, 64).name) ||
            (last && (last->number & 0xe003) == 0x2001 && last->number != 0x2009 &&
             event->value == last->value + 2)) {
            return 64;
        }
        last = event;
    }
    return 32;
}

static bool read_stream(void *stream, void *to, size_t size, size_t *produced, struct st_error *err)
{
    return st_input_stream_read(stream, to, size, produced, err);
}

static bool fail_for_no_instructions(const struct st_log *log, struct st_error *err)
{
    if (log->unknown_count > 0) {
        return st_fail(err, "this %s log has no instructions (%s); line %" PRIu64 " is unknown: %s",
                       log->dialect->title, log->dialect->hint, log->first_unknown_number,
                       log->first_unknown);
    }
    return st_fail(err, "this %s log has no instructions (%s)", log->dialect->title,
                   log->dialect->hint);
}

void *st_log_open(struct st_trace_source *source, const struct st_log_dialect *dialect,
                  struct st_error *err)
{
    struct st_log *log = st_xcalloc(1, sizeof *log + dialect->state_size);
    log->state = log + 1;
    log->facts = &source->facts;
    log->options = &source->options;
    log->dialect = dialect;
    log->builder.source = source;
    log->has_prefixes = !st_log_recognize(st_input_stream_head(source->input), dialect, false);
    st_lines_init_from(&log->lines, (struct st_byte_source){read_stream, source->input});
    st_log_tell_xlen(log, source->options.xlen, source->options.xlen != 0);
    st_log_tell_xlen(log, st_trace_program_xlen(source->options.program), false);

    /* The first lines show what kinds of facts the log has. */
    if (!read_events(log, err) ||
        (log->has_ended && (!log->has_instructions || log->events.list.count == 0) &&
         !fail_for_no_instructions(log, err))) {
        st_log_close(log);
        return NULL;
    }
    st_log_tell_xlen(log, log->facts->xlen ? log->facts->xlen : guess_xlen(&log->events), true);
    st_log_preview(source, &log->events);
    return log;
}

enum st_trace_status st_log_next(void *state, struct st_batch *batch, struct st_error *err)
{
    struct st_log *log = state;
    struct st_log_events *events = &log->events;
    st_batch_builder_restart(&log->builder);
    if (log->refusals != st_trace_program_refusals(log->options->program)) {
        log->refusals = st_trace_program_refusals(log->options->program);
        st_repeats_forget(&log->repeats);
        if (log->facts->has_unknown_bits) {
            st_log_drop_refused_bits(log->builder.source, events);
        }
    }
    for (;;) {
        size_t end = events->list.count - st_min(held_back(log), events->list.count);
        if (st_batch_builder_take(&log->builder, events, end) || log->has_ended) {
            break;
        }
        if (!read_events(log, err)) {
            return ST_TRACE_FAILED;
        }
    }

    st_batch_builder_yield(&log->builder, batch);
    if (log->has_ended && events->at == events->list.count && events->at > 0) {
        const struct st_log_event *last = st_vec_last(&events->list);
        batch->is_unfinished =
            log->facts->has_writes && last->kind == ST_LOG_RAN && (last->flags & ST_LOG_IS_OPEN);
    }
    return batch->count > 0 || batch->trap ? ST_TRACE_BATCH : ST_TRACE_END;
}

void st_log_warn(void *state)
{
    struct st_log *log = state;
    const char *name = log->facts->name;
    if (log->unknown_count > 0) {
        st_warn(log->options->warner,
                "%s: skipped %" PRIu64 " unknown line%s; the first is line %" PRIu64 ": %s", name,
                log->unknown_count, st_plural(log->unknown_count), log->first_unknown_number,
                log->first_unknown);
    }
    if (log->cut_line) {
        st_warn(log->options->warner, "%s: skipped line %" PRIu64 ", the last, which is cut short",
                name, log->cut_line);
    }
    if (log->dialect->warn) {
        log->dialect->warn(log);
    }
}

void st_log_close(void *state)
{
    struct st_log *log = state;
    if (log->dialect->free) {
        log->dialect->free(log);
    }
    st_vec_free(&log->events.list);
    st_map_free(&log->program_bits);
    st_rv_compressor_free(&log->compressor);
    st_buffer_free(&log->plain);
    st_repeats_free(&log->repeats);
    st_lines_free(&log->lines);
    st_batch_store_free(&log->builder.store);
    free(log);
}

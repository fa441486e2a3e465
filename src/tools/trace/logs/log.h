/*
 * Private to trace/logs: what all text logs share.
 *
 * A dialect turns one line into events. Everything else is here: line ends and encodings, colour
 * codes and log prefixes, unknown and cut lines, repeated lines, and making batches.
 */
#pragma once

#include "arch/riscv/compress.h"
#include "arch/riscv/encoding.h"
#include "tools/trace/logs/batch_builder.h"
#include "tools/trace/logs/repeats.h"
#include "tools/trace/logs/words.h"

struct st_log;

struct st_log_dialect {
    const char *title; /* for messages */
    const char *hint;  /* how to get a log that has instructions */
    size_t state_size; /* it starts as zeros */

    /* Whether a line shows this dialect, and no other. */
    bool (*is_own)(struct st_slice line);

    /* False if the line is unknown or incomplete; its events are then dropped. Never blank. */
    bool (*read)(struct st_log *log, struct st_slice line);

    void (*end)(struct st_log *log); /* optional, as are the next: the last line has been read */
    void (*warn)(struct st_log *log);
    void (*free)(struct st_log *log);
};

struct st_log {
    void *state; /* the dialect's */
    struct st_trace_facts *facts;
    const struct st_trace_options *options;
    struct st_log_events events;
    struct st_repeats repeats;
    struct st_lines lines;
    bool has_several_harts;
    bool has_ended;
    bool has_prefixes; /* an unknown line is tried again without its first words */

    /*
     * A dialect sets this if the line does nothing but add events, and always will add these while
     * the repeats have the same context. See st_log_varies too.
     */
    bool is_repeatable;
    bool is_replay_paused; /* and this while it has to see even such lines */

    /* A dialect sets these to add an event many times, in constant memory. */
    struct st_log_event copied;
    uint64_t copies;

    /* The rest is private. */
    const struct st_log_dialect *dialect;
    struct st_batch_builder builder;
    struct st_buffer plain; /* a line without its colour codes */
    struct st_slice line;   /* as it was read */
    size_t line_event;      /* the place of its first event */
    struct st_line_value values[ST_MOST_LINE_VALUES];
    size_t value_count; /* more than there is room for, if the line cannot be learnt */
    bool is_xlen_sure;
    bool has_instructions;
    uint32_t first_hart;
    uint8_t privileges[ST_MAX_HARTS]; /* as ST_PRIVILEGE has them */
    uint64_t cut_line;
    uint32_t refusals;          /* the program's, when last looked at */
    struct st_map program_bits; /* by pc */
    uint32_t program_bits_refusals;
    struct st_rv_compressor compressor;
    uint64_t unknown_count;
    uint64_t first_unknown_number;
    char first_unknown[100];
};

/* The parts of a struct st_trace_format. */
bool st_log_recognize(struct st_slice head, const struct st_log_dialect *dialect,
                      bool past_prefixes);
void *st_log_open(struct st_trace_source *source, const struct st_log_dialect *dialect,
                  struct st_error *err);
enum st_trace_status st_log_next(void *state, struct st_batch *batch, struct st_error *err);
void st_log_warn(void *state);
void st_log_close(void *state);

#define ST_LOG_FORMAT(symbol, format_name, dialect)                                                \
    static bool recognize(struct st_slice head)                                                    \
    {                                                                                              \
        return st_log_recognize(head, &(dialect), false);                                          \
    }                                                                                              \
    static bool resembles(struct st_slice head)                                                    \
    {                                                                                              \
        return st_log_recognize(head, &(dialect), true);                                           \
    }                                                                                              \
    static void *open_log(struct st_trace_source *source, struct st_error *err)                    \
    {                                                                                              \
        return st_log_open(source, &(dialect), err);                                               \
    }                                                                                              \
    const struct st_trace_format symbol = {                                                        \
        .name = (format_name),                                                                     \
        .recognize = recognize,                                                                    \
        .open = open_log,                                                                          \
        .next = st_log_next,                                                                       \
        .close = st_log_close,                                                                     \
        .warn = st_log_warn,                                                                       \
        .resembles = resembles,                                                                    \
    }

/* The first sure word on the XLEN counts. A guess counts only if there is nothing else. */
ST_INLINE void st_log_tell_xlen(struct st_log *log, unsigned xlen, bool is_sure)
{
    if (ST_UNLIKELY(!log->is_xlen_sure) && (is_sure || !log->facts->xlen)) {
        log->facts->xlen = xlen;
        log->is_xlen_sure = is_sure;
    }
}

/* Adds an instruction. `hart` is below ST_MAX_HARTS. Compressed bits may have junk above them. */
ST_INLINE void st_log_ran(struct st_log *log, uint32_t hart, uint64_t pc, uint32_t bits,
                          uint8_t flags)
{
    log->first_hart = log->has_instructions ? log->first_hart : hart;
    log->has_several_harts |= hart != log->first_hart;
    log->has_instructions = true;
    bits = st_rv_trim(bits);
    st_log_add(&log->events, (struct st_log_event){pc, bits, (uint16_t)hart, ST_LOG_RAN, flags});
}

/* The place that the next event gets. */
ST_INLINE size_t st_log_next_event(const struct st_log *log)
{
    return log->events.list.count;
}

/*
 * Says of a repeatable line that the `count` digits before `end` may differ on the next pass, and
 * that this changes only the value of the event at that place, if there is one.
 */
ST_INLINE void st_log_varies(struct st_log *log, const char *end, size_t count, unsigned base,
                             size_t event)
{
    uintptr_t at = (uintptr_t)end - count - (uintptr_t)log->line.text;
    if (log->value_count >= ST_MOST_LINE_VALUES || count - 1 >= 16 || at >= log->line.length) {
        log->value_count = SIZE_MAX;
        return;
    }
    size_t own = event < log->events.list.count ? event - log->line_event : ST_NO_EVENT;
    log->values[log->value_count++] =
        (struct st_line_value){(uint16_t)at, (uint16_t)own, (uint8_t)count, (uint8_t)base};
}

/* These two add to the instruction before them. A size of 0 is taken from its bits. */
void st_log_write(struct st_log *log, uint32_t reg, uint64_t value);
void st_log_access(struct st_log *log, const struct st_access *access);

/* Likewise, a register of any width from `0x` and its digits. False if those are none. */
bool st_log_wide_write(struct st_log *log, uint32_t reg, struct st_slice digits);

/* Likewise, the privilege that it ran in, or -1. Call it once the line is sure to be kept. */
ST_INLINE void st_log_privilege(struct st_log *log, uint32_t hart, int privilege)
{
    if (ST_UNLIKELY(log->privileges[hart] != privilege + 1) && log->options->wants_all_state) {
        log->privileges[hart] = (uint8_t)(privilege + 1);
        st_log_write(log, ST_PRIVILEGE, log->privileges[hart]);
    }
}

void st_log_trap(struct st_log *log, uint32_t hart, const struct st_trap *trap);

/* An exception and the instruction at its epc, unless that could not be fetched. */
void st_log_exception(struct st_log *log, uint32_t hart, const struct st_trap *trap, uint32_t bits);

ST_INLINE bool st_log_is_fetch_fault(uint64_t cause)
{
    enum {
        ACCESS_FAULT = 1,
        PAGE_FAULT = 12,
    };
    return cause == ACCESS_FAULT || cause == PAGE_FAULT;
}

/* When the instruction before them retired. A time may have a fraction, and `unit` may be empty. */
void st_log_cycle(struct st_log *log, uint64_t cycle);
void st_log_time(struct st_log *log, struct st_slice number, struct st_slice unit);

/* Whether the line has no end, and `rest` shows that it stops just after a number that is short. */
ST_INLINE bool st_log_is_cut(const struct st_log *log, struct st_slice rest, bool is_short)
{
    return log->lines.lacks_end && rest.length == 0 && is_short;
}

/* program_bits.c. The program's instruction at `pc`, or 0. */
uint32_t st_log_program_bits(struct st_log *log, uint64_t pc);

/* The program's compressed instruction if `bits` are its expansion, and otherwise those. */
uint32_t st_log_as_in_program(struct st_log *log, uint64_t pc, uint32_t bits);

/* The same for bits that are known to be an expansion, which need no program. */
uint32_t st_log_compress(struct st_log *log, uint64_t pc, uint32_t bits, struct st_slice name);

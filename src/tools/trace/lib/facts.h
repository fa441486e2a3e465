/* What a trace tells, and what it lacks. */
#pragma once

#include "base/macros.h"

/* The kinds of fact that a log may have besides the pc, and that `trace diff` accounts for. */
enum st_trace_field {
    ST_FIELD_BITS = 1 << 0,
    ST_FIELD_REGISTERS = 1 << 1,
    ST_FIELD_VECTORS = 1 << 2,
    ST_FIELD_CSRS = 1 << 3,
    ST_FIELD_PRIVILEGE = 1 << 4,
    ST_FIELD_ACCESSES = 1 << 5,
    ST_FIELD_STORED_VALUES = 1 << 6,
    ST_FIELD_LOADED_VALUES = 1 << 7,
    ST_FIELD_TRAP_CAUSES = 1 << 8,
    ST_FIELD_TRAP_VALUES = 1 << 9,
    ST_FIELD_VERDICTS = 1 << 10,

    /* These are never compared. */
    ST_FIELD_REGISTER_READS = 1 << 11,
    ST_FIELD_CYCLES = 1 << 12,
    ST_FIELD_OTHER_HARTS = 1 << 13,
    ST_FIELD_UNKNOWN_TEXT = 1 << 14,
    ST_FIELD_START = 1 << 15, /* instructions before the two logs meet */
    ST_FIELD_GAPS = 1 << 16,  /* those that the other log leaves out */
    ST_FIELD_DEVICES = 1 << 17,
    ST_FIELD_EXCUSED = 1 << 18, /* values that come from outside the hart */
};

/* What is known so far. The first three members are valid once a reader is open. */
struct st_trace_facts {
    const char *name;   /* of the input, for messages */
    const char *format; /* as --log-format has it */
    unsigned xlen;

    bool lacks_bits;       /* neither the trace nor the program has any */
    bool has_unknown_bits; /* bits of 0 stand for unknown ones, and not for `unimp` */
    bool has_accesses;
    bool has_writes;
    bool has_cycles;
    bool has_times;
    bool has_wide_floats;  /* it gives all 64 bits of an f register, a single's NaN box included */
    bool has_traps;        /* it tells of each trap */
    bool has_whole_blocks; /* it tells where each began, and not how far one got that was left */
    bool has_gaps;         /* it leaves instructions out, so a jump in pc proves nothing */
    bool omits_traps;      /* an instruction that traps is left out */

    uint8_t time_decimals;
    char time_unit[3]; /* such as "ns"; empty if it is untold */

    unsigned unread_fields; /* a set of enum st_trace_field: it has them, and no batch does */
    unsigned spotty_fields; /* likewise: an instruction that lacks one may yet have had it */

    uint64_t count;        /* instructions read */
    uint64_t stated_count; /* what the log itself says, or 0 */
    const char *verdict;   /* how the log says that the run ended, or NULL */
    bool has_failed;       /* that verdict is a failure */
    bool is_cut;           /* its end was read, and shows that the run may have gone on */
};

/* Whether the run may have gone on past the trace's end. */
ST_INLINE bool st_trace_is_cut(const struct st_trace_facts *facts)
{
    return facts->is_cut || facts->stated_count > facts->count;
}

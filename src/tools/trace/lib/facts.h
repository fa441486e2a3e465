/* The kinds of fact that a log may have besides the pc, and that `trace diff` accounts for. */
#pragma once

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

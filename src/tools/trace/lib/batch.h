/* What every source of a trace yields and every tool takes: a stretch of one hart's execution. */
#pragma once

#include "tools/trace/lib/code.h"

#define ST_MAX_HARTS 1024

enum st_access_op {
    ST_LOAD,
    ST_STORE, /* an atomic operation is a load and then a store */
};

struct st_access {
    uint64_t address;
    uint64_t value;
    uint32_t position; /* of its instruction among the batch's, from 0 */
    uint32_t step;     /* of that instruction, in the code */
    uint8_t size;      /* 0 if neither the trace nor the instruction tells */
    uint8_t op;        /* an enum st_access_op */
    bool has_value;
    bool is_device;
};

/* The part of a value that an access of this size moves. */
ST_INLINE uint64_t st_low_bytes(uint64_t value, unsigned size)
{
    return size > 0 && size < 8 ? value & ((1ULL << 8 * size) - 1) : value;
}

/* Registers: x0 to x31 have their own numbers. */
enum {
    ST_FIRST_FLOAT = 32,
    ST_FIRST_CSR = 64, /* plus the CSR's number */
    ST_CSR_COUNT = 4096,

    /* The rest come only from text logs, and only with wants_all_state. */
    ST_FIRST_VECTOR = ST_FIRST_CSR + ST_CSR_COUNT,
    ST_USED_VTYPE = ST_FIRST_VECTOR + 32, /* the vsew and vlmul that the instruction ran with */
    ST_USED_VL,
    ST_PRIVILEGE,   /* that this instruction and the later ones ran in, plus 1; 0 if untold */
    ST_HIGHER_BITS, /* the next 64 of the write before it */
    ST_WRITE_TARGETS,
};

ST_INLINE bool st_is_float(uint32_t reg)
{
    return reg >= ST_FIRST_FLOAT && reg < ST_FIRST_CSR;
}

ST_INLINE bool st_is_csr(uint32_t reg)
{
    return reg >= ST_FIRST_CSR && reg < ST_FIRST_VECTOR;
}

struct st_write {
    uint64_t value;
    uint32_t position;
    uint32_t reg;
};

/* When an instruction retired. The trace's facts tell which of the two it has. */
struct st_timing {
    uint64_t cycle;
    uint64_t time; /* the simulator's, times 10 to the power of the facts' time_decimals */
};

struct st_trap {
    uint64_t epc; /* where it would resume; for an interrupt, the instruction that has yet to run */
    uint64_t cause; /* without the interrupt bit */
    uint64_t tval;
    bool is_interrupt;
    bool may_be_exception; /* the log does not tell which; like an interrupt's, epc has not run */
    bool has_cause;
    bool has_tval;
};

/* It lasts until its source yields the next. A trap, or a turn of another hart, ends it. */
struct st_batch {
    const struct st_code *code;
    uint64_t first_index; /* instructions before it, on all harts */
    uint32_t count;       /* instructions in it; with a trap, it may be 0 */
    uint32_t hart;        /* below ST_MAX_HARTS */

    const uint32_t *blocks; /* in the order that they ran, each one whole */
    size_t block_count;

    /* These are in order, and empty unless the trace has them and they were asked for. */
    const struct st_access *accesses;
    size_t access_count;
    const struct st_write *writes;
    size_t write_count;
    const struct st_timing *timings; /* by position, or NULL */

    /*
     * What happened after the last instruction, or NULL. An instruction that raised an exception
     * is in the batch, as its last, if the source tells of it. Not all sources tell of traps.
     */
    const struct st_trap *trap;

    /* The trace ends here, before it tells what the last instruction wrote or accessed. */
    bool is_unfinished;
};

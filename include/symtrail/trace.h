/*
 * symtrail for RISC-V emulators and test benches: the last instructions and the call stack on a
 * failure, a trace file, and DiffTest. Link with -lsymtrail-trace.
 *
 * Tell of each instruction first, and then of what it did. Every call does nothing when the trace
 * is NULL, so tracing that is off costs one branch. One thread may use a trace at a time.
 */
#ifndef SYMTRAIL_TRACE_H
#define SYMTRAIL_TRACE_H

#include <stdbool.h>
#include <stdio.h>

#include "symtrail.h"

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(default)

/* Flags for symtrail_trace_options. */
enum {
    /* Leave out the values that were loaded and stored, which are most of a file's size. */
    SYMTRAIL_TRACE_NO_VALUES = 1 << 0,
};

/* Zero all of it, then set `size`, `xlen` and what you need. */
struct symtrail_trace_options {
    size_t size;    /* sizeof(struct symtrail_trace_options) */
    uint32_t xlen;  /* 32 or 64; 0 to take it from the first ELF file */
    uint32_t flags; /* from the list above */

    const char *const *elf_paths; /* where names come from; the list ends with NULL, or is NULL */
    const char *symbols_path;     /* a list like nm's, or NULL */
    const char *output_path;      /* the trace file to record, or NULL */
    size_t ring_size;             /* instructions that a report shows; 0 for 16 */

    /* Hears of trouble that does not stop the trace. With NULL, it goes to standard error. */
    void (*warn)(void *context, const char *message);
    void *warn_context;
};

enum symtrail_access {
    SYMTRAIL_LOAD = 0,
    SYMTRAIL_STORE = 1, /* an atomic operation is a load and then a store */
};

/* Register numbers: x0 to x31 have their own. */
enum {
    SYMTRAIL_FIRST_FLOAT = 32,
    SYMTRAIL_FIRST_CSR = 64, /* plus the CSR's number */
};

#define SYMTRAIL_TRACE_SLOTS 1024

/* A trace's address has this bit if it records a file. So the ring alone pays for no access. */
#define SYMTRAIL_TRACE_FILE_BIT 64
#define SYMTRAIL_TRACE_RECORDS(trace)                                                              \
    __builtin_expect(((uintptr_t)(trace)&SYMTRAIL_TRACE_FILE_BIT) != 0, 0)

/* The start of a trace, for the inline functions below alone. */
struct symtrail_trace {
    uint64_t pcs[SYMTRAIL_TRACE_SLOTS];
    uint32_t bits[SYMTRAIL_TRACE_SLOTS];
    size_t next;
};

/* Also for the inline functions alone. */
void symtrail_trace_drain(struct symtrail_trace *trace);
void symtrail_trace_add_memory(struct symtrail_trace *trace, enum symtrail_access access,
                               uint64_t address, unsigned size, uint64_t value);
void symtrail_trace_add_device(struct symtrail_trace *trace, enum symtrail_access access,
                               uint64_t address, unsigned size, uint64_t value);
void symtrail_trace_add_register(struct symtrail_trace *trace, unsigned number, uint64_t value);
void symtrail_trace_add_cycle(struct symtrail_trace *trace, uint64_t cycle);

/* Starts a trace. `options` need not outlive the call. NULL on failure. */
struct symtrail_trace *symtrail_trace_open(const struct symtrail_trace_options *options,
                                           struct symtrail_error *error);

/* Finishes the file and frees the trace. False if any of the file could not be written. */
bool symtrail_trace_close(struct symtrail_trace *trace, struct symtrail_error *error);

/*
 * An instruction begins. Call it right after the fetch, so that one that crashes is in the ring.
 * The upper half of `bits` is ignored if the instruction is compressed.
 */
static inline void symtrail_trace_instruction(struct symtrail_trace *trace, uint64_t pc,
                                              uint32_t bits)
{
    if (trace) {
        size_t slot = trace->next;
        trace->pcs[slot] = pc;
        trace->bits[slot] = bits;
        trace->next = ++slot;
        if (__builtin_expect(slot == SYMTRAIL_TRACE_SLOTS, 0)) {
            symtrail_trace_drain(trace);
        }
    }
}

/* The latest instruction loads or stores `size` bytes, 1 to 255. `value` has the first eight. */
static inline void symtrail_trace_memory(struct symtrail_trace *trace, enum symtrail_access access,
                                         uint64_t address, unsigned size, uint64_t value)
{
    if (SYMTRAIL_TRACE_RECORDS(trace)) {
        symtrail_trace_add_memory(trace, access, address, size, value);
    }
}

/* Likewise for a device. An access that is told of as both memory and device counts once. */
static inline void symtrail_trace_device(struct symtrail_trace *trace, enum symtrail_access access,
                                         uint64_t address, unsigned size, uint64_t value)
{
    if (SYMTRAIL_TRACE_RECORDS(trace)) {
        symtrail_trace_add_device(trace, access, address, size, value);
    }
}

/* The latest instruction writes a register. `symtrail trace diff` compares these. */
static inline void symtrail_trace_register(struct symtrail_trace *trace, unsigned number,
                                           uint64_t value)
{
    if (SYMTRAIL_TRACE_RECORDS(trace)) {
        symtrail_trace_add_register(trace, number, value);
    }
}

/*
 * The latest instruction retires in this cycle. One that is not told of shares the cycle of the one
 * before it. Reports and `symtrail trace show` give it, and `symtrail trace profile` gives CPI.
 */
static inline void symtrail_trace_cycle(struct symtrail_trace *trace, uint64_t cycle)
{
    if (trace) {
        symtrail_trace_add_cycle(trace, cycle);
    }
}

/* The hart takes a trap after the latest instruction. The values are those of the three CSRs. */
void symtrail_trace_trap(struct symtrail_trace *trace, uint64_t mcause, uint64_t mepc,
                         uint64_t mtval);

/* What follows happens on this hart, below 1024. A trace starts on hart 0. */
void symtrail_trace_hart(struct symtrail_trace *trace, unsigned hart);

/*
 * Prints the last instructions and the call stack, and writes out what the file lacks so far.
 * `failure` says what went wrong: the latest instruction is then marked, and the file keeps the
 * words. With NULL it is only a look. The trace may go on afterwards.
 */
void symtrail_trace_report(struct symtrail_trace *trace, FILE *stream, const char *failure);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#include "difftest.h"

#endif

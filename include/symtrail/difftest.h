/*
 * DiffTest: a RISC-V emulator or core (the DUT) runs in lockstep with a reference. That is the
 * library's own model, or a shared object with NEMU's ABI. Link with -lsymtrail-trace.
 *
 * Every call does nothing, and succeeds, when the handle is NULL. One thread may use a handle at a
 * time. A shared object has global state, so only one handle may have it open.
 */
#ifndef SYMTRAIL_DIFFTEST_H
#define SYMTRAIL_DIFFTEST_H

#include <stdbool.h>

#include "symtrail.h"

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(default)

struct symtrail_difftest;

/* Flags for symtrail_difftest_options. */
enum {
    /* The DUT tells of all its stores to RAM. Each is checked, and one that is missing is wrong. */
    SYMTRAIL_DIFFTEST_STORES = 1 << 0,

    /*
     * The reference's difftest_memcpy also copies to the DUT, so stores are compared with its
     * memory. NEMU's stock references abort on that. The model needs no flag.
     */
    SYMTRAIL_DIFFTEST_READ_MEMORY = 1 << 1,
};

/* Zero all of it, then set the first five members and what you need. */
struct symtrail_difftest_options {
    size_t size;           /* sizeof(struct symtrail_difftest_options) */
    const char *reference; /* NULL for the model, or the path of a shared object */
    const void *registers; /* the DUT's array x0, x1... of xlen bits each; every step reads it */
    uint64_t pc;           /* of the first instruction */
    uint32_t xlen;         /* 32 or 64 */

    uint32_t register_count; /* 16 for RVE; 0 for 32 */
    uint32_t flags;          /* from the list above */
    uint32_t port;           /* for difftest_init; 0 for 1234 */
    size_t pc_offset;        /* of pc in the reference's register block, in bytes; 0 to find it */

    /* For the model: what the DUT implements, such as "rv32imac". With NULL, the DUT shows it. */
    const char *isa;
};

/* Starts the reference and gives it the DUT's registers. NULL on failure. */
struct symtrail_difftest *symtrail_difftest_open(const struct symtrail_difftest_options *options,
                                                 struct symtrail_error *error);
void symtrail_difftest_close(struct symtrail_difftest *difftest);

/* Writes to the reference's memory: the program at the start, and later what a device writes. */
void symtrail_difftest_copy(struct symtrail_difftest *difftest, uint64_t address, const void *bytes,
                            size_t size);

/*
 * These two need the model as the reference. `number` is SYMTRAIL_FIRST_FLOAT or SYMTRAIL_FIRST_CSR
 * (symtrail/trace.h) plus the register's own. If one fails, so does the run.
 *
 * The first gives the reference's register a value. The second gives it that of the DUT's variable,
 * which has 4 or 8 bytes, and compares the two after every step from then on.
 */
bool symtrail_difftest_set(struct symtrail_difftest *difftest, unsigned number, uint64_t value);
bool symtrail_difftest_watch(struct symtrail_difftest *difftest, unsigned number,
                             const void *variable, size_t size);

/* For the inline functions alone. */
void symtrail_difftest_add_store(struct symtrail_difftest *difftest, uint64_t address,
                                 unsigned size, uint64_t value);
bool symtrail_difftest_add_step(struct symtrail_difftest *difftest, uint64_t pc, uint32_t bits,
                                uint64_t next_pc);

/* The running instruction stores 1 to 8 bytes to RAM, at a physical address. */
static inline void symtrail_difftest_store(struct symtrail_difftest *difftest, uint64_t address,
                                           unsigned size, uint64_t value)
{
    if (difftest) {
        symtrail_difftest_add_store(difftest, address, size, value);
    }
}

/*
 * The DUT has finished an instruction, or has trapped on it and `next_pc` is the handler. The
 * reference runs it too. False from the first difference on.
 */
static inline bool symtrail_difftest_step(struct symtrail_difftest *difftest, uint64_t pc,
                                          uint32_t bits, uint64_t next_pc)
{
    return !difftest || symtrail_difftest_add_step(difftest, pc, bits, next_pc);
}

/* Between two steps, the DUT has taken an interrupt. False like symtrail_difftest_step. */
bool symtrail_difftest_interrupt(struct symtrail_difftest *difftest, uint64_t mcause,
                                 uint64_t handler_pc);

/*
 * The reference cannot repeat the running instruction, which uses a device or ends the run. At the
 * step it receives the DUT's registers instead. This cancels symtrail_difftest_skip_dut.
 */
void symtrail_difftest_skip_ref(struct symtrail_difftest *difftest);

/*
 * The reference takes `ref_steps` now. Comparing resumes when the DUT reaches its pc, which must
 * happen within `dut_steps`.
 */
void symtrail_difftest_skip_dut(struct symtrail_difftest *difftest, unsigned ref_steps,
                                unsigned dut_steps);

/* One line on the first difference, for symtrail_trace_report; or NULL. It lasts until closing. */
const char *symtrail_difftest_failure(const struct symtrail_difftest *difftest);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif

/* Private to lib/difftest: a run in lockstep, and its two kinds of reference. */
#pragma once

#include <symtrail/difftest.h>

#include "base/buffer.h"
#include "base/error.h"

#define ST_MOST_DUT_REGISTERS 32

struct st_dut_store {
    uint64_t address;
    uint64_t value;
    unsigned size;
};

struct symtrail_difftest {
    struct symtrail_difftest_options options;
    const struct st_reference_kind *kind;
    void *reference; /* its state */

    uint64_t index; /* of the running instruction */
    uint64_t pc;    /* where the DUT said that it would go on */
    uint64_t steps_to_catch_up;
    ST_VEC(struct st_dut_store) stores; /* of the running instruction */
    unsigned width;                     /* of a register, in bytes */
    bool skips_ref;
    bool may_translate; /* satp was written, so an address in a register may not be physical */

    /* The reference keeps these up. Its registers are laid out as the DUT's. */
    const void *ref_registers;
    uint64_t ref_pc;

    bool has_failed;
    struct st_buffer failure;
};

/* What is false has put a clause into the failure. */
struct st_reference_kind {
    void (*close)(void *reference);
    void (*copy)(struct symtrail_difftest *test, uint64_t address, const void *bytes, size_t size);

    /* Runs the instruction at `pc`, and compares. */
    bool (*step)(struct symtrail_difftest *test, uint64_t pc, uint32_t bits);
    bool (*interrupt)(struct symtrail_difftest *test, uint64_t mcause);

    /* Takes the DUT's state in place of running these bits; runs without comparing. */
    void (*skip)(struct symtrail_difftest *test, uint32_t bits);
    void (*run_ahead)(struct symtrail_difftest *test, unsigned count);
};

/* Each sets `kind` and `reference`, also if it fails later. */
bool st_open_model_reference(struct symtrail_difftest *test, struct st_error *err);
bool st_open_shared_reference(struct symtrail_difftest *test, struct st_error *err);

/* For the model alone. With `watched`, that variable is compared from now on. */
extern const struct st_reference_kind st_model_reference;
bool st_model_reference_set(struct symtrail_difftest *test, unsigned number, uint64_t value,
                            const void *watched, size_t size);

/* A register of either side. */
ST_INLINE uint64_t st_lockstep_word(const struct symtrail_difftest *test, const void *words,
                                    size_t number)
{
    const uint8_t *at = (const uint8_t *)words + number * test->width;
    return test->width == 4 ? st_load32(at, false) : st_load64(at, false);
}

/* The checks that both kinds share. Each is false after it has put a clause into the failure. */

bool st_lockstep_differs(struct symtrail_difftest *test, const char *what, uint64_t dut,
                         uint64_t ref) ST_COLD;
bool st_lockstep_list_registers(struct symtrail_difftest *test) ST_COLD;

ST_INLINE bool st_lockstep_check_registers(struct symtrail_difftest *test)
{
    size_t size = (size_t)test->options.register_count * test->width;
    return ST_LIKELY(test->pc == test->ref_pc &&
                     memcmp(test->options.registers, test->ref_registers, size) == 0) ||
           st_lockstep_list_registers(test);
}

/* Either may be NULL, for none. */
bool st_lockstep_store_differs(struct symtrail_difftest *test, const struct st_dut_store *dut,
                               const struct st_dut_store *ref) ST_COLD;

/* The DUT may split a store, but its parts must be the whole and no more. */
bool st_lockstep_check_store(struct symtrail_difftest *test, const struct st_dut_store *whole);

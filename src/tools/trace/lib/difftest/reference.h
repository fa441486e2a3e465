/* A shared object with NEMU's DiffTest ABI, and the layout of its register block. */
#pragma once

#include <symtrail/difftest.h>

#include "base/error.h"

enum {
    ST_TO_DUT,
    ST_TO_REF,
};

/* Nothing tells how much a reference copies, so it gets far more room than any block needs. */
#define ST_REFERENCE_BLOCK_ROOM (64 * ST_KIB)

struct st_reference {
    /* paddr_t may have 32 bits or 64. A register carries either. */
    void (*copy_memory)(uint64_t address, void *bytes, size_t size, bool direction);
    void (*copy_registers)(void *block, bool direction);
    void (*execute)(uint64_t count);
    void (*raise_interrupt)(uint64_t cause);
    bool can_read_memory;

    /* Only our own reference fills this. The ABI leaves others no way to fail but to abort. */
    char trouble[ST_ERROR_SIZE];

    size_t pc_offset;
    _Alignas(max_align_t) uint8_t block[ST_REFERENCE_BLOCK_ROOM]; /* it starts with x0, x1... */

    void *library;
};

/* `reference` is zeroed. Close it after a failure too. Errors name the file. */
bool st_reference_open(struct st_reference *reference,
                       const struct symtrail_difftest_options *options, struct st_error *err);
void st_reference_close(struct st_reference *reference);

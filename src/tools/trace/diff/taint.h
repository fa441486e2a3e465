/*
 * Private to trace/diff: taint tracking for the values that come from outside the hart.
 *
 * A log cannot be corrected as a live reference can. So what a device or a counter gave is
 * followed through registers and memory, and is excused wherever it turns up.
 */
#pragma once

#include "arch/riscv/decode.h"
#include "tools/trace/diff/compare.h"

#define ST_EXCUSED_SLOTS 4096

/* A zeroed one is empty. */
struct st_taint {
    bool registers[ST_FIRST_VECTOR];
    bool vectors; /* the operands of vector instructions are not decoded, so all count as one */
    struct st_map bytes; /* a mask of bytes for each aligned eight */
    uint64_t excused_values[ST_EXCUSED_SLOTS][2];
};

bool st_is_skipped_csr(const struct st_diff_options *options, unsigned csr);
bool st_is_declared_device(const struct st_diff_options *options, uint64_t address);

ST_INLINE bool st_taint_has_operand(const struct st_taint *taint,
                                    const struct st_rv_instruction *decoded)
{
    return taint->registers[decoded->rs1] || taint->registers[decoded->rs2] ||
           taint->registers[decoded->rs3] || (decoded->is_vector && taint->vectors);
}

bool st_taint_holds(const struct st_taint *taint, uint64_t address, unsigned size);

void st_taint_mark(struct st_taint *taint, uint64_t address, unsigned size, bool is_tainted);

/* The place that remembers this pair of excused values, if any does. */
ST_INLINE uint64_t *st_taint_slot(struct st_taint *taint, uint64_t dut, uint64_t ref)
{
    return taint->excused_values[st_map_home(dut + 31 * ref) % ST_EXCUSED_SLOTS];
}

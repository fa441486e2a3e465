/*
 * Comparing what one instruction did in two logs.
 *
 * A log cannot be corrected as a live reference can. So what a device or a counter gave is
 * followed through registers and memory, and is excused wherever it turns up.
 */
#pragma once

#include "riscv/decode.h"
#include "trace/diff/compare.h"
#include "trace/diff/side.h"

#define ST_DECODED_SLOTS 1024
#define ST_EXCUSED_SLOTS 4096

struct st_decoded_slot {
    uint32_t bits;
    struct st_rv_instruction instruction;
};

/* Zero it, and set the first two members. */
struct st_effects {
    const struct st_diff_options *options;
    struct st_diff_result *result; /* its fields and `excused` are kept up */
    bool is_out_of_memory;

    /* The rest is private. */
    uint64_t registers[2][32]; /* each log's integer registers */
    uint32_t known[2];         /* a bit for each that it has written */
    bool has_shown[2][2];      /* whether a log has had a load, and a store, in RAM */
    bool is_outside[ST_FIRST_CSR + ST_CSR_COUNT];
    struct st_map outside_bytes; /* a mask of bytes for each aligned eight */
    uint64_t excused_values[ST_EXCUSED_SLOTS][2];
    struct st_decoded_slot decoded[ST_DECODED_SLOTS];
};

/* It lasts until the next call of any function here. */
const struct st_rv_instruction *st_effects_decode(struct st_effects *effects, uint32_t bits);

/* False, with result->difference set, if they differ. */
bool st_effects_compare(struct st_effects *effects, const struct st_diff_step *const steps[2]);

/* Follows an instruction that only one log has. */
void st_effects_follow(struct st_effects *effects, unsigned side, const struct st_diff_step *step);

/* Excuses each register that the two logs have set differently so far, as boot ROMs do. */
void st_effects_excuse_registers(struct st_effects *effects);

void st_effects_free(struct st_effects *effects);

ST_INLINE bool st_step_has_trapped(const struct st_diff_step *step)
{
    return step->trap && !step->trap->is_interrupt && step->trap->epc == step->pc;
}

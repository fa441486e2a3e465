/* Comparing what one instruction did in two logs. */
#pragma once

#include "tools/trace/diff/compare.h"
#include "tools/trace/diff/state.h"

#define ST_DECODED_SLOTS 1024
#define ST_EXCUSED_SLOTS 4096

/*
 * The values that come from outside the hart. A log cannot be corrected as a live reference can. So
 * what a device or a counter gave is followed through registers and memory, and is excused wherever
 * it turns up.
 */
struct st_taint {
    bool registers[ST_FIRST_VECTOR];
    bool vectors; /* the operands of vector instructions are not decoded, so all count as one */
    struct st_map bytes; /* a mask of bytes for each aligned eight */
    uint64_t excused_values[ST_EXCUSED_SLOTS][2];
};

struct st_decoded_slot {
    uint32_t bits;
    struct st_rv_instruction instruction;
};

/* Something that only one log had, before the other was known to record its kind. */
struct st_absence {
    struct st_difference difference;
    uint64_t pc;
    uint64_t previous_pc;
    uint64_t indexes[2];
    uint64_t compared;
};

/* Zero it, and set the first three members. */
struct st_diff_effects {
    const struct st_diff_options *options;
    struct st_diff_result *result; /* its fields and `excused` are kept up */
    bool is_same_format;
    struct st_log_state states[2];
    const struct st_absence *overdue; /* one that has now turned out to be a difference */

    /* The rest is private to trace/diff. */
    struct st_taint taint;
    unsigned absent_kinds[2];
    struct st_absence absences[2][ST_RECORD_KINDS]; /* the first of each */
    uint32_t write_places[2][ST_WRITE_TARGETS];     /* among those of the instruction at hand */
    ST_VEC(struct st_accessed_byte) bytes[2];
    struct st_decoded_slot decoded[ST_DECODED_SLOTS];
};

/* It lasts until the next call of any function here. */
const struct st_rv_instruction *st_diff_effects_decode(struct st_diff_effects *effects,
                                                       uint32_t bits);

/* False, with result->difference or `overdue` set, if they differ. */
bool st_diff_effects_compare(struct st_diff_effects *effects,
                             const struct st_diff_step *const steps[2]);

/* For two logs that go on alike, or end: false, as above, if only one has taken a trap here. */
bool st_diff_effects_trap_alike(struct st_diff_effects *effects,
                                const struct st_diff_step *const steps[2]);

/* Follows an instruction that only one log has. */
void st_diff_effects_follow(struct st_diff_effects *effects, unsigned side,
                            const struct st_diff_step *step);

/* Excuses each register that the two logs have set differently so far, as boot ROMs do. */
void st_diff_effects_excuse_registers(struct st_diff_effects *effects);

void st_diff_effects_free(struct st_diff_effects *effects);

/* Private to unwind/: what a path through code has done to the registers and the stack. */
#pragma once

#include "arch/arch.h"
#include "arch/effects.h"
#include "unwind/row.h"

#define ST_MAX_SAVED 32

/* As a value's base: the address at which the path began. */
#define ST_PATH_START (ST_ZERO_REGISTER + 1)

enum st_value_kind {
    ST_VALUE_UNKNOWN,
    ST_VALUE_SUM,    /* what register `base` held when the path began, plus `offset` */
    ST_VALUE_LOADED, /* the word that was at that sum, plus `addend` */
};

struct st_symbolic {
    uint8_t kind; /* an enum st_value_kind */
    uint8_t base; /* ST_ZERO_REGISTER for a constant */
    int8_t addend;
    int32_t offset;
};

struct st_frame_state {
    const struct st_arch *arch;
    uint64_t start;
    uint8_t fp; /* the frame pointer of this instruction set */
    struct st_symbolic registers[ST_REGISTER_COUNT + 1];
    bool is_full; /* a store was not recorded */
    unsigned saved_count;
    struct st_saved {
        struct st_symbolic address;
        struct st_symbolic content;
    } saved[ST_MAX_SAVED];
};

/* With `is_entry`, a function begins at `start`: the return address is where a call leaves it. */
void st_frame_state_begin(struct st_frame_state *state, const struct st_arch *arch, uint64_t start,
                          bool is_entry);
void st_frame_state_apply(struct st_frame_state *state, const struct st_effects *effects);
void st_frame_state_pass_call(struct st_frame_state *state, uint16_t argument_size);

/* Takes the return address into the link register, as a return or a tail call will. */
void st_frame_state_leave(struct st_frame_state *state, uint64_t argument_size);

ST_INLINE bool st_is_sum_of(struct st_symbolic value, unsigned base)
{
    return value.kind == ST_VALUE_SUM && value.base == base;
}

ST_INLINE bool st_is_constant(struct st_symbolic value, int32_t constant)
{
    return st_is_sum_of(value, ST_ZERO_REGISTER) && value.offset == constant;
}

/* Whether what a register held at first is on the stack now. */
bool st_frame_state_has_saved(const struct st_frame_state *state, unsigned number);

/* These are false if the path does not account for the stack pointer and the return address. */

/* The rules at the end of a path that began at a function's entry. */
bool st_row_at_end(const struct st_frame_state *state, struct st_row *row);

/* The rules at the start of a path that has left its function. */
bool st_row_at_start(const struct st_frame_state *state, struct st_row *row);

/* How far the CFA is above a register, at the end of a path from a function's entry. */
bool st_frame_state_find_cfa(const struct st_frame_state *state, unsigned number,
                             int32_t *distance);

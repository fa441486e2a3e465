/* Private to trace/replay: where a function's arguments and result are (RISC-V psABI, chapter 2).
 */
#pragma once

#include "frames/prototype.h"

#define ST_ON_STACK UINT8_MAX
#define ST_LARGEST_IN_REGISTERS 32 /* bytes: two floats of a struct, with their padding */

enum st_passing_kind {
    ST_PASSED_UNKNOWN,
    ST_PASSED_NOWHERE, /* it is optimized out */
    ST_PASSED_IN_PARTS,
    ST_PASSED_BY_ADDRESS, /* which is its one part */
};

struct st_passed_part {
    uint8_t reg;    /* an x or f register, or ST_ON_STACK */
    uint8_t offset; /* in the value */
    uint8_t size;
    uint32_t stack_offset; /* from sp */
};

struct st_passing {
    enum st_passing_kind kind;
    unsigned count;
    struct st_passed_part parts[2];
};

/*
 * Fills passings[i] for each parameter, and one more for the result, whose address, if it has one,
 * is that at the call. `is_clone` says that the compiler has made the function from another.
 */
void st_place_parameters(const struct st_prototype *prototype, const struct st_elf *elf,
                         bool is_clone, struct st_passing *passings);

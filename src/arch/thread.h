/* A thread of a stopped program, and its general registers. */
#pragma once

#include "base/cursor.h"
#include "base/vec.h"

/* The general registers of all our machines have DWARF numbers below this. */
#define ST_REGISTER_COUNT 32

struct st_registers {
    uint64_t pc;
    uint32_t known;                     /* a bit per register */
    uint64_t values[ST_REGISTER_COUNT]; /* by DWARF number */
};

#define ST_THREAD_NAME_SIZE 17

struct st_thread {
    uint64_t tid;
    char name[ST_THREAD_NAME_SIZE]; /* empty if unknown */
    struct st_registers registers;
    uint64_t signature_mask; /* AArch64: the bits of a code pointer that sign it; 0 if unknown */
};

typedef ST_VEC(struct st_thread) st_threads;

ST_INLINE bool st_register_is_known(const struct st_registers *registers, uint64_t number)
{
    return number < ST_REGISTER_COUNT && (registers->known >> number & 1);
}

ST_INLINE void st_register_set(struct st_registers *registers, unsigned number, uint64_t value)
{
    registers->values[number] = value;
    registers->known |= (uint32_t)1 << number;
}

/* How the kernel lays registers out: for each 64-bit word, a DWARF number or one of these. */
enum {
    ST_SLOT_PC = ST_REGISTER_COUNT,
    ST_SLOT_OTHER,
};

#define ST_MAX_SLOTS 34

struct st_register_layout {
    uint8_t count;
    uint8_t slots[ST_MAX_SLOTS];
};

/* The layout of NT_PRSTATUS, in a core and from ptrace, by EM_ number. NULL for other machines. */
const struct st_register_layout *st_status_layout(uint16_t machine);

/* Replaces all of *registers. False if the words are not all there. */
bool st_registers_read(struct st_registers *registers, const struct st_register_layout *layout,
                       struct st_cursor *in);

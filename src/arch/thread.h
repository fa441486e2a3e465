/* A thread of a stopped program, and its general registers. */
#pragma once

#include "base/cursor.h"
#include "base/vec.h"

/* The general registers of all our machines have DWARF numbers below this. */
#define ST_REGISTER_COUNT 32

struct st_registers {
    uint64_t pc;
    uint32_t known; /* a bit per register */
    uint8_t mode;   /* the mode bit of the code at the pc; see st_arch.mode_bit */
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

/* How the kernel lays registers out: for each word, a DWARF number or one of these. */
enum {
    ST_SLOT_PC = ST_REGISTER_COUNT,
    ST_SLOT_STATUS, /* the word that tells the mode */
    ST_SLOT_OTHER,
};

#define ST_MAX_SLOTS 34

struct st_register_layout {
    uint8_t word_size;
    uint8_t count;
    uint8_t slots[ST_MAX_SLOTS];
    uint32_t mode_flag; /* in ST_SLOT_STATUS */
};

/* In bytes. It is at most ST_MAX_SLOTS * sizeof(uint64_t). */
ST_INLINE size_t st_layout_size(const struct st_register_layout *layout)
{
    return (size_t)layout->count * layout->word_size;
}

/* The index of the word that holds a register, or the count if none does. */
unsigned st_layout_slot_of(const struct st_register_layout *layout, unsigned number);

/* For the tables of machines whose registers are laid out in the order of their numbers. */
#define ST_SLOTS_1_TO_30                                                                           \
    1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, \
        27, 28, 29, 30
#define ST_NAMES_X0_TO_X30                                                                         \
    "x0", "x1", "x2", "x3", "x4", "x5", "x6", "x7", "x8", "x9", "x10", "x11", "x12", "x13", "x14", \
        "x15", "x16", "x17", "x18", "x19", "x20", "x21", "x22", "x23", "x24", "x25", "x26", "x27", \
        "x28", "x29", "x30"

/* Replaces all of *registers. False if the words are not all there. */
bool st_registers_read(struct st_registers *registers, const struct st_register_layout *layout,
                       struct st_cursor *in);

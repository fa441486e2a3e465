/* Where a variable is (DWARF 5, 2.6), as far as that needs no running program. */
#pragma once

#include "formats/dwarf/die.h"

/* False unless the variable is at one fixed address. */
bool st_location_address(const struct st_die *variable, uint64_t *elf_addr);

/* Its offset from the frame base of `function`. False if it never is in the frame. */
bool st_location_frame_offset(const struct st_die *variable, const struct st_die *function,
                              int64_t *offset);

/* The expression that holds at an address. False if the variable is nowhere then. */
bool st_location_at(const struct st_die *variable, uint64_t elf_addr, struct st_cursor *expression);

/* A value: a register plus an offset, or the word in memory there. */
struct st_place {
    uint8_t base; /* a DWARF number */
    bool is_in_memory;
    int32_t offset;
};

/* A place, and the ELF addresses at which it holds. */
struct st_location_range {
    uint64_t start;
    uint64_t end;
    struct st_place place;
};

typedef ST_VEC(struct st_location_range) st_location_ranges;

/* Appends the location ranges of a variable of one word in `function`. False when memory is out. */
bool st_variable_locations(const struct st_die *variable, const struct st_die *function,
                           st_location_ranges *out);

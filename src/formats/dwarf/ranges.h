/* The addresses of a DIE: a low and high pair, or a range list (DWARF 5, 2.17). */
#pragma once

#include "formats/dwarf/unit.h"
#include "table/layout.h"

struct st_address_range {
    uint64_t start; /* ELF addresses */
    uint64_t end;
};

/* A vector of base/vec.h, which also counts the work that went into it. */
typedef struct {
    struct st_address_range *items;
    size_t count;
    size_t capacity;
    uint64_t entries_read; /* only its owner resets this */
} st_address_ranges;

/*
 * DIEs may share a list, so a small file could ask for endless work. A reader gives up after
 * this many times the work that reading each of its bytes once would take.
 */
#define ST_MAX_REREADING 16

/* The size of the sections that the unit's range lists may be in. */
uint64_t st_ranges_size(const struct st_unit *unit);

/* A DIE's attributes. A form of 0 means that one is absent. */
struct st_pc_attributes {
    const struct st_value *low_pc;
    const struct st_value *high_pc;
    const struct st_value *ranges;
};

/* Replaces the content of `out`. Ranges from a base address outside `code` are left out. */
bool st_ranges_read(const struct st_unit *unit, struct st_pc_attributes attributes,
                    const struct st_layout *code, st_address_ranges *out, struct st_error *err);

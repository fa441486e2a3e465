/* The addresses of an entry: a low and high pair, or a range list (DWARF 5, 2.17). */
#pragma once

#include "dwarf/unit.h"
#include "table/layout.h"

struct st_address_range {
    uint64_t start; /* ELF addresses */
    uint64_t end;
};

typedef ST_VEC(struct st_address_range) st_address_ranges;

/* An entry's attributes. A form of 0 means that one is absent. */
struct st_pc_attributes {
    const struct st_value *low_pc;
    const struct st_value *high_pc;
    const struct st_value *ranges;
};

/* Replaces the content of `out`. Ranges from a base address outside `code` are left out. */
bool st_ranges_read(const struct st_unit *unit, struct st_pc_attributes attributes,
                    const struct st_layout *code, st_address_ranges *out, struct st_error *err);

/* Settings to sweep: "4k..32k:1,4:64" is each size from 4 to 32 KiB with each number of ways. */
#pragma once

#include "base/error.h"
#include "base/vec.h"

#define ST_MOST_SETTINGS 4096
#define ST_MOST_FIELDS 6

struct st_sweep_field {
    const char *name; /* NULL after the last field */
    uint64_t usual;   /* if it is left out */
    uint64_t lowest;
    uint64_t highest;         /* 0 if it takes no number */
    const char *const *words; /* NULL, or a list that ends in NULL; each stands for its index */
    bool is_power_of_two;
};

struct st_setting {
    uint64_t values[ST_MOST_FIELDS];
};

typedef ST_VEC(struct st_setting) st_settings_list;

/*
 * Fills an empty list with each combination, the first field changing fastest. Colons part the
 * fields, and commas a field's values. A number may end in k or m, and A..B doubles from A up to B.
 */
bool st_sweep_expand(const char *text, const struct st_sweep_field fields[ST_MOST_FIELDS],
                     st_settings_list *out, struct st_error *err);

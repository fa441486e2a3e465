/* Each label's own count, and its count with all that it calls. */
#pragma once

#include "profile_data/labels.h"

struct st_label_total {
    const char *label;
    uint64_t self;
    uint64_t total;      /* a function counts once in a stack, however deep it recurses */
    uint64_t as_command; /* of the stacks that have it as their root */
    size_t last_stack;   /* private */
};

struct st_label_totals {
    struct st_labels labels;
    ST_VEC(struct st_label_total) rows; /* by label, until the caller sorts them */
    uint64_t sum;
};

typedef bool st_stack_filter(const struct st_profile_stack *stack);

/* Counts the stacks that `takes` accepts; NULL accepts all. The profile is tallied. */
void st_label_totals_build(struct st_label_totals *totals, const struct st_profile *profile,
                           st_label_speller *spell, st_stack_filter *takes);
void st_label_totals_free(struct st_label_totals *totals);

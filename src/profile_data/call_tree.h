/* A profile's stacks, merged from the root wherever their labels are the same. */
#pragma once

#include "profile_data/labels.h"

struct st_tree_call {
    uint64_t total; /* with all that it called */
    uint64_t self;
    uint64_t base_total; /* in a difference, the base's parts of those */
    uint64_t base_self;
    uint64_t start; /* the counts to its left in a flame graph */
    uint32_t label;
    uint32_t depth; /* 0 for a root */
};

struct st_call_tree {
    struct st_labels labels;

    /* Each call comes before its callees, and those are in the order of their labels' bytes. */
    ST_VEC(struct st_tree_call) calls;
};

/* Needs no recursion. */
void st_call_tree_build(struct st_call_tree *tree, const struct st_profile *profile,
                        st_label_speller *spell);
void st_call_tree_free(struct st_call_tree *tree);

/* `trace branch`: any number of predictors, all run in one pass. */
#pragma once

#include "arch/riscv/decode.h"
#include "tools/trace/models/analysis.h"
#include "tools/trace/models/pattern.h"
#include "tools/trace/models/predictor.h"
#include "tools/trace/models/sweep.h"

struct st_predictor {
    const struct st_predictor_type *type;
    struct st_setting setting;
    bool attributes_misses; /* it is the first of its type */

    /* After a run. */
    uint64_t guesses;
    uint64_t misses;
    st_u64s misses_by_branch; /* if it attributes misses */
    void *state;
};

/* One branch, jump or return of the program. */
struct st_static_branch {
    uint64_t pc;
    uint32_t step; /* the first of the code that it was seen as */
    struct st_rv_instruction instruction;
    struct st_branch_pattern pattern;
};

/* A zeroed one is empty. */
struct st_branches {
    ST_VEC(struct st_predictor) predictors;
    ST_VEC(struct st_static_branch) branches;
};

/* Adds the settings of "NAME:FIELD:..."; see tools/trace/models/sweep.h. */
bool st_branches_add(struct st_branches *all, const char *text, struct st_error *err);

/* With no settings, it takes the usual one of each type. */
bool st_branches_run(struct st_branches *all, struct st_analysis *analysis, struct st_error *err);
void st_branches_free(struct st_branches *all);

/* The tables "predictors" and "branches", or the plot. */
void st_branches_report(const struct st_branches *all, struct st_analysis *analysis,
                        struct st_buffer *out);

extern const struct st_predictor_type *const st_predictor_types[];
#define ST_PREDICTOR_TYPES 7

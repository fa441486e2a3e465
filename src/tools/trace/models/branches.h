/* `trace branch`: any number of predictors, all run in one pass. */
#pragma once

#include "tools/trace/models/analysis.h"

/* A zeroed one is empty. */
struct st_branches {
    ST_VEC(struct st_predictor) predictors;
};

/* Adds the settings of "NAME:FIELD:..."; see tools/trace/models/sweep.h. */
bool st_branches_add(struct st_branches *all, const char *text, struct st_error *err);
void st_branches_free(struct st_branches *all);

/* The tables "predictors" and "branches", or the plot. With no settings, it runs each usual one. */
bool st_report_branches(struct st_branches *all, struct st_analysis *analysis,
                        struct st_buffer *out, struct st_error *err);

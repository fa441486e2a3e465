/* Tracing with the few hardware breakpoints of a board. What does not fit is not counted. */
#pragma once

#include "tools/async/tracing/tracer.h"

/*
 * Takes from a function's probes those that a count can do without, or else all. False if none is
 * left for lack of room in the plan.
 */
bool st_budget_fit(const struct st_plan *plan, const struct st_function *function,
                   st_probes *probes, struct st_coverage *coverage);

/* Adds a finding that names the functions for which there was no room, if there are any. */
void st_budget_report(const struct st_tracer *tracer, struct st_async_tree *tree);

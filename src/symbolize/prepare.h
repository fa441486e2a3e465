/* The cold path: building, on all cores, the tables that a batch of addresses needs. */
#pragma once

#include "symbolize/plan.h"

/* Does the work on up to `jobs` threads, and empties the plans. False when memory is out. */
bool st_plans_run(struct st_plans *plans, unsigned jobs);

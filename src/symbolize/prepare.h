/* The cold path: building, on all cores, the tables that a batch of addresses needs. */
#pragma once

#include "symbolize/lookup.h"

/* The work that one module has to do. Private to symbolize/prepare.c. */
struct st_plan;

struct st_deferred {
    struct st_module *module;
    uint32_t code_offset;
};

/* A zeroed one is empty. */
struct st_plans {
    ST_VEC(struct st_plan *) plans;
    struct st_plan *recent;
    ST_VEC(struct st_deferred)
    deferred;         /* they wait for a tier that only a second round may list */
    bool may_search;  /* this is that round */
    bool wants_whole; /* tables for just the queried bytes will not do */
    bool out_of_memory;
};

/* Notes what these queries lack. */
void st_plans_add(struct st_plans *plans, const struct st_query *queries, size_t count);

/* Does the work on up to `jobs` threads, and empties the plans. False when memory is out. */
bool st_plans_run(struct st_plans *plans, unsigned jobs);

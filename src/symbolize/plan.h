/* Which tables a batch of addresses lacks. */
#pragma once

#include "symbolize/lookup.h"

/* For no more addresses than this, searching the symbols costs less than making their table. */
#define ST_FEW_QUERIES 8

/* The work for one tier of one module. */
struct st_module_plan {
    struct st_module *module;
    const struct st_units *units; /* NULL if only symbols are wanted */
    bool is_sequential;

    /*
     * Many a module gets only one batch, so a sparse first batch builds tables for its own
     * addresses alone. A later one that needs more of a unit builds it whole.
     */
    bool is_sparse;
    st_u32s wanted; /* units, ascending */

    /*
     * st_sort_item(unit, offset) of each query. A unit's names are resolved as soon as it has its
     * table, which is then in the processor's cache.
     */
    st_u64s queries;
    uint32_t first_offsets[ST_FEW_QUERIES]; /* the code offsets of the first queries */
    bool spares_symbols;                    /* it has no other queries, and makes no symbol table */

    pthread_mutex_t lock; /* guards `next`, and keeps sequential fetches in order */
    size_t next;
    atomic_flag symbols_taken;
    atomic_flag warm_up_taken;
};

struct st_deferred {
    struct st_module *module;
    uint32_t code_offset;
};

/* A zeroed one is empty. */
struct st_plans {
    ST_VEC(struct st_module_plan *) plans;
    struct st_module_plan *recent;
    ST_VEC(struct st_deferred)
    deferred;         /* they wait for a tier that only a second round may list */
    bool may_search;  /* this is that round */
    bool wants_whole; /* tables for just the queried bytes will not do */
    bool out_of_memory;
};

/* Notes what these queries lack. */
void st_plans_add(struct st_plans *plans, const struct st_query *queries, size_t count);

/* Begins the second round: lists the tier that the deferred queries wait for, and adds them. */
void st_plans_add_deferred(struct st_plans *plans);

/* Puts the plan in order, and adds its size to *work. False when memory is out. */
bool st_plan_finish(struct st_module_plan *plan, uint64_t *work);

/* A unit's part of a finished plan's queries. */
const uint64_t *st_plan_queries(const struct st_module_plan *plan, uint32_t unit, size_t *count);

void st_plan_free(struct st_module_plan *plan);

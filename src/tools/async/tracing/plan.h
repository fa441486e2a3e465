/* Which probes one program needs now, and which more once a function has been entered. */
#pragma once

#include "tools/async/tracing/probes.h"
#include "tools/async/tracing/whitelist.h"

struct st_plan_options {
    const struct st_whitelist *whitelist; /* it is used only while the plan is opened */
    const char *root; /* NULL makes a root of every async function that is outermost */

    /* Also probe the end of each poll. Without it, only where telling futures apart needs that. */
    bool wants_leaves;

    size_t most_addresses; /* to probe, or 0 for any number; see budget.h */

    /* These need leaves, and a back end that calls st_instances_feed. See probes.h. */
    bool wants_held;
    bool wants_wakes;
};

/* Private: what the plan knows of one function. */
struct st_planned {
    struct st_coverage coverage; /* all false until it has probes */
    bool is_listed;
    bool is_root;
    bool is_reached;    /* its probes have been looked for */
    bool is_discovered; /* so have those of what it awaits */
    bool has_no_room;   /* its probes would have been too many */
};

struct st_plan {
    const struct st_functions *functions;

    /* Those wanted so far. It only grows: arm what lies past the count that you last saw. */
    st_probes probes;
    bool has_root;  /* one was named, and this program has it; if it has not, all are roots */
    bool has_wakes; /* they were wanted, and it has a runtime that we know */

    /* The rest is private. */
    struct st_planned *planned; /* per function */
    bool wants_leaves;
    size_t most_addresses;
    bool wants_held;
    bool is_open;
    bool has_helpers;
    struct st_map first_at; /* ELF address to probe + 1 */
    st_u32s next_at;        /* per probe */
    st_u32s queue;          /* the functions that have been reached, and have no probes yet */
};

/* It fails if the root is there but cannot be counted. The functions must outlive the plan. */
struct st_plan *st_plan_open(const struct st_functions *functions,
                             const struct st_plan_options *options, struct st_error *err);
void st_plan_close(struct st_plan *plan);

/* Adds the probes of what `function` awaits, the first time. */
void st_plan_discover(struct st_plan *plan, const struct st_function *function);

/* For a back end that cannot hold a thread: adds all that discovery could ever add. */
void st_plan_discover_all(struct st_plan *plan);

/* The first probe at an address, and the one after it there; or NULL. Discovery moves them. */
const struct st_probe *st_plan_probe_at(const struct st_plan *plan, uint64_t elf_addr);
const struct st_probe *st_plan_next_probe(const struct st_plan *plan, const struct st_probe *probe);

/*
 * From now on, only the entries of this async function are relied on. False if it is not the
 * plan's, is thin already, or needs its leaves to be told from another.
 */
bool st_plan_thin(struct st_plan *plan, const struct st_function *function);

struct st_coverage st_plan_coverage(const struct st_plan *plan, const struct st_function *function);

/* Whether the function is counted when no counted function is on the stack. */
bool st_plan_is_root(const struct st_plan *plan, const struct st_function *function);

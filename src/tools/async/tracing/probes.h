/* The instructions at which a function's polls can be counted exactly, and what to read there. */
#pragma once

#include "rust/functions.h"

enum st_probe_role {
    ST_PROBE_ENTER,
    ST_PROBE_LEAVE, /* on a return instruction, so that no return address is ever changed */
    ST_PROBE_DROP,
    ST_PROBE_START, /* in a held future's own code: its holder's poll has come to it */

    /* These are in a runtime, and their `future` is a task's header. */
    ST_PROBE_WAKE,
    ST_PROBE_TASK_ENTER,
    ST_PROBE_TASK_LEAVE,
};

/* A probe reads before its instruction runs. Several may share an address; their order matters. */
struct st_probe {
    uint64_t elf_addr;
    const struct st_function *function;
    uint8_t role; /* an enum st_probe_role */
    bool is_inlined;
    bool wants_caller; /* on entering code that may be merged */

    /*
     * A held future is inlined into the async function that awaits it, and uses the probes of that
     * holder. With `has_starts`, a poll of the holder may also pass it by.
     */
    const struct st_function *holder; /* or NULL */
    uint32_t held_at;                 /* the future's offset in the holder's state */
    uint8_t holder_state;             /* the holder's `__state` while the future is pending */
    bool has_starts;

    /* On entering or dropping a future: its address. */
    struct st_place future;

    /*
     * For a written Future::poll. On entering, the register with the result's address, if that is
     * passed in memory; on leaving, the one with its tag.
     */
    uint8_t result_register;
};

typedef ST_VEC(struct st_probe) st_probes;

ST_INLINE bool st_is_ending(const struct st_probe *probe)
{
    return probe->role == ST_PROBE_LEAVE || probe->role == ST_PROBE_DROP;
}

/* What the probes of a function can tell. */
struct st_coverage {
    bool counts;  /* every poll; if not, the function has no probes */
    bool leaves;  /* the end of every poll that does not panic */
    bool drops;   /* every drop */
    bool is_thin; /* it had leaves until st_plan_thin; those that still come tell only a time */
};

/* Replaces the list by the function's probes. Those for leaves count only if they are covered. */
struct st_coverage st_probes_find(const struct st_functions *functions,
                                  const struct st_function *function, st_probes *probes);

/*
 * The same for an async function that is inlined into one of a library, as a server's handlers are.
 * Its probes are those of its holders. Only a back end that probes leaves, and reads both states,
 * can use them.
 */
struct st_coverage st_probes_find_held(const struct st_functions *functions,
                                       const struct st_function *function, st_probes *probes);

/* Replaces the list by the probes at which runtimes wake their tasks, and poll them. */
void st_probes_find_wakes(const struct st_functions *functions, st_probes *probes);

/*
 * Appends the ELF addresses at which the functions with this name begin, as far as they can be
 * told; `is_complete` becomes false if not.
 */
void st_probes_entries(const struct st_functions *functions, const char *name, st_u64s *elf_addrs,
                       bool *is_complete);

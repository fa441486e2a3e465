/*
 * The instances of futures: (address space, poll function, state address), from probes' events.
 *
 * Each gets a CID that no other will get. A count that may have missed a poll is unknown. Finished
 * instances are summed up once there are many, so memory follows the live ones. Not thread-safe.
 */
#pragma once

#include "arch/memory.h"
#include "arch/thread.h"
#include "tools/async/snapshot.h"
#include "tools/async/tracing/plan.h"

struct st_instances;

/* A poll that takes `blocking_ns` or longer is flagged; 0 flags none. */
struct st_instances *st_instances_new(uint64_t blocking_ns);
void st_instances_free(struct st_instances *instances);

/* Where and when something happened. */
struct st_moment {
    uint64_t space;   /* any number for the address space */
    uint64_t thread;  /* any number for the thread or hart */
    uint64_t time_ns; /* 0 if the back end has no times worth showing */
};

/*
 * For a back end that stops threads: one stands at `elf_addr`. This reads what the probes there
 * need, and discovers. Arm the plan's new probes before the thread goes on.
 * Plans may be replaced at any time, but their st_functions must outlive the instances.
 */
void st_instances_hit(struct st_instances *instances, struct st_plan *plan, uint64_t elf_addr,
                      const struct st_moment *moment, const struct st_registers *registers,
                      const struct st_memory *memory);

#define ST_READING_UNKNOWN (-1)

/* For a back end that reads by itself. */
struct st_event {
    struct st_moment moment;
    const struct st_probe *probe;
    uint64_t sp;
    uint64_t runtime_addr; /* of the future, on entering or dropping */

    /* An async function's `__state`; on leaving a written poll, 1 if it is pending and else 0. */
    int reading;
    int holder_reading; /* the `__state` of the probe's holder, if it has one */

    int64_t caller; /* the return address less the probe's, if the probe wants it; else 0 */
};

void st_instances_feed(struct st_instances *instances, const struct st_plan *plan,
                       struct st_event event);

/* The plan has thinned this function. */
void st_instances_note_thinning(struct st_instances *instances, const struct st_function *function);

/* A thread's latest poll of a thin function, whose end has not been seen. */
struct st_open_poll {
    const struct st_function *function; /* NULL if there is none; clear it if the poll is over */
    uint64_t runtime_addr;
    uint64_t thread;
    uint64_t sp;
    uint64_t entered_ns;
};

typedef ST_VEC(struct st_open_poll) st_open_polls;

st_open_polls *st_instances_open_polls(struct st_instances *instances);

/* Events were lost, or the target ran without its probes. The counts so far become unknown. */
void st_instances_note_gap(struct st_instances *instances);

/* Says that the probes were there before the program began, so no future can be older. */
void st_instances_note_start(struct st_instances *instances);

/* We have held the threads for this long, which is no fault of the polls that they are in. */
void st_instances_note_pause(struct st_instances *instances, uint64_t pause_ns);

/* This plan replaces another of its program. It discovers what the live instances await, and
 * what it does not count becomes unknown. */
void st_instances_note_plan(struct st_instances *instances, struct st_plan *plan);

/* The space's roots in the history get this as their place. */
void st_instances_name_space(struct st_instances *instances, uint64_t space, const char *place);

/* Where no leave has told, reads from memory how async functions stand, and ends the roots that are
 * overwritten. */
void st_instances_settle(struct st_instances *instances, uint64_t space,
                         const struct st_memory *memory);

typedef ST_VEC(struct st_future_id) st_future_ids;

/*
 * Replaces the list by the space's outermost futures that were not seen to end; with `only_sure`,
 * by those whose end would have been seen.
 */
void st_instances_roots(const struct st_instances *instances, uint64_t space, bool only_sure,
                        st_future_ids *roots);

/* Whether a root whose drop would have been seen is no longer in memory. */
bool st_instances_are_overwritten(const struct st_instances *instances, uint64_t space,
                                  const struct st_memory *memory);

/* The next report shows the space's instances as ended. */
void st_instances_presume_ended(struct st_instances *instances, uint64_t space);

/* The address space is gone, with all that lived in it. */
void st_instances_end_space(struct st_instances *instances, uint64_t space);

/*
 * Gives CID, polls and times to the nodes from `first` on, which are of one address space
 * and of the plan's program. Other nodes are left as they are.
 */
void st_instances_annotate(struct st_instances *instances, const struct st_plan *plan,
                           const struct st_moment *now, struct st_async_tree *tree, size_t first);

enum st_history {
    ST_HISTORY_NONE,
    ST_HISTORY_BRIEF, /* the roots that have finished, and the calls that the nodes have made */
    ST_HISTORY_ALL,   /* all instances, the live ones as last seen: for when memory is unreadable */
};

/* Ends a snapshot: adds the history, and findings on blocking polls. */
void st_instances_report(struct st_instances *instances, enum st_history history,
                         struct st_async_tree *tree);

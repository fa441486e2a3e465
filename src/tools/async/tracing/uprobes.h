/*
 * The tracer's back end for a process of this machine: uprobes that run a BPF program.
 *
 * The kernel handles the traps, and takes the probes out when we end, however we do. The threads do
 * not wait for us, so all that they could reach is probed before they start. Only at a trigger is a
 * thread held, until it is paused for its snapshot.
 */
#pragma once

#include "tools/async/tracing/tracer.h"

struct st_uprobes;

/*
 * All of the tracer's programs must have plans, and stay as they are. `ring_size` is a power of
 * two. The code in err is EPERM if we lack the privilege.
 */
struct st_uprobes *st_uprobes_start(struct st_tracer *tracer, uint32_t pid, size_t ring_size,
                                    bool may_thin, struct st_error *err);
void st_uprobes_close(struct st_uprobes *uprobes);

/* Whether it was started with `may_thin`, and this kernel lets probes come and go quickly. */
bool st_uprobes_can_thin(const struct st_uprobes *uprobes);

/* Takes out the leaves and drops of the functions that the plans have thinned. */
void st_uprobes_thin(struct st_uprobes *uprobes);

/* Whether the leaves of those functions are probed all the same. */
void st_uprobes_watch_returns(struct st_uprobes *uprobes, bool watches);

/* It becomes readable when reading is urgent. Events may be there before that. */
int st_uprobes_fd(const struct st_uprobes *uprobes);

struct st_uprobe_counts {
    uint64_t held_since_ns; /* if a thread waits at a trigger; only the caller clears it */
    uint64_t lost;          /* events, in all */
    uint64_t late;          /* threads that have given up waiting, in all */
};

/* Delivers the events that are there to the tracer, and tells it of gaps. */
void st_uprobes_read(struct st_uprobes *uprobes, struct st_uprobe_counts *counts);

/* Lets the threads go that wait at triggers. */
void st_uprobes_release(struct st_uprobes *uprobes);

/*
 * Probes in a process of this machine, as uprobes that run a BPF program.
 *
 * The kernel handles the traps, and takes the probes out when we end, however we do. The threads do
 * not wait for us, so all that they could reach is probed before they start.
 */
#pragma once

#include "tools/async/tracing/instances.h"

/* One file's probes. All of it must outlive the uprobes. */
struct st_probed_file {
    struct st_plan *plan;
    struct st_map holds; /* the ELF addresses at which a thread waits to be paused for a
                            snapshot, each with bits of the caller's choice */
};

struct st_uprobes;

/* `ring_size` is a power of two. The code in err is EPERM if we lack the privilege. */
struct st_uprobes *st_uprobes_start(uint32_t pid, const struct st_probed_file *files, size_t count,
                                    size_t ring_size, struct st_error *err);
void st_uprobes_close(struct st_uprobes *uprobes);

/* It becomes readable when reading is urgent. Events may be there before that. */
int st_uprobes_fd(const struct st_uprobes *uprobes);

struct st_uprobe_news {
    uint64_t held_since_ns; /* if a thread waits for a snapshot; only the caller clears it */
    uint64_t held_at;       /* the bits of the holds that were reached; likewise */
    uint64_t lost;          /* events, in all */
    uint64_t late;          /* threads that have given up waiting, in all */
};

/* Feeds the events that are there, and tells the instances of gaps. False when memory is out. */
bool st_uprobes_read(struct st_uprobes *uprobes, struct st_instances *instances,
                     struct st_uprobe_news *news);

/* Lets the threads go that wait for a snapshot. */
void st_uprobes_release(struct st_uprobes *uprobes);

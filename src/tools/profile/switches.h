/*
 * Time off the processor, without BPF: a listener that turns context switches into waits.
 *
 * The kernel says when each thread leaves a processor and when it gets one, but not when it was
 * woken. So a thread counts as blocked until it runs, unless it was preempted. The stack of a wait
 * comes with the switch, where events in the kernel are permitted. Otherwise, and for a thread
 * that slept before we came, it is read from the thread while that still waits.
 */
#pragma once

#include "tools/profile/frames.h"

struct st_switched_thread;

/* Set the first members, and zero the rest. */
struct st_switches {
    struct st_tasks *tasks;
    const struct st_sampling *sampling;
    struct st_listener next; /* it gets the waits, and all events but the switches */

    /* The rest is private. */
    struct st_map by_tid;
    ST_VEC(struct st_switched_thread *) threads;
    ST_VEC(struct st_switched_thread *) unseen; /* those that may wait with no known stack */
};

void st_switches_free(struct st_switches *switches);

struct st_listener st_switches_listener(struct st_switches *switches);

/* Takes a thread that is older than its events to be waiting since a time, until it shows a sign.
 */
void st_switches_adopt(struct st_switches *switches, uint32_t pid, uint32_t tid, uint64_t time_ns);

/* Reads the stacks that are missing. The sooner after a read of the events, the more are found. */
void st_switches_look(struct st_switches *switches);

/* Delivers the waits that are open. All events up to `time_ns` must have been heard. */
void st_switches_settle(struct st_switches *switches, uint64_t time_ns);

/* Forgets the threads that have ended. */
void st_switches_sweep(struct st_switches *switches);

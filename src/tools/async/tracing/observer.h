/* Hearing of each step of each traced future, in the order in which the probes saw them. */
#pragma once

#include "tools/async/tracing/instances.h"

enum st_future_step {
    ST_STEP_POLL_BEGINS, /* or the call of a sync helper */
    ST_STEP_POLL_ENDS,   /* only where the plan has leaves, and not after a panic */
    ST_STEP_FUTURE_ENDS, /* `state` says how; those that lie in it have ended just before */
    ST_STEP_STILL_WAITS, /* only from st_instances_tell_waits */
};

/* A call of a task's Waker. */
struct st_wake {
    uint64_t time_ns; /* 0 if none was seen */
    uint64_t thread;
    const char *waker; /* the innermost traced function on that thread, or a label in brackets */
};

/* It lasts for one call of the observer. Its strings last as long as the program's functions. */
struct st_future_report {
    uint8_t step; /* an enum st_future_step */
    struct st_moment moment;
    const struct st_function *function;
    const struct st_function *parent; /* the traced one that polled it last, or NULL */
    uint64_t cid;                     /* these two are 0 for a sync helper */
    uint64_t parent_cid;
    uint64_t runtime_addr;
    uint64_t polls; /* so far, or ST_POLLS_UNKNOWN */
    uint32_t depth; /* of a poll: how many traced ones are around it on its thread */
    uint8_t state;  /* an enum st_async_state, after the step */
    bool is_new;    /* the first poll of it that is seen begins */
    bool is_thin;   /* see throttle.h: neither the end of a poll nor its own need be seen */

    /* The .await that a poll resumes from, or that the future is left at. Zero if there is none. */
    struct st_declaration await;

    /* Each is 0 if it was not seen. */
    uint64_t started_ns;   /* when its first poll began */
    uint64_t entered_ns;   /* when its latest poll began */
    uint64_t suspended_ns; /* when the wait began that this step ends, or that goes on */
    struct st_wake wake;   /* on beginning a poll: what has ended that wait */
    uint64_t queued_ns;    /* how long its task then had to wait for a thread */
};

typedef void st_future_observer(void *context, const struct st_future_report *report);

/* There may be several. An observer must not call the instances. */
void st_instances_observe(struct st_instances *instances, st_future_observer *observer,
                          void *context);

/*
 * Tells one observer of each future that is known to be suspended now. In a snapshot, call it
 * between st_instances_annotate and st_instances_report.
 */
void st_instances_tell_waits(const struct st_instances *instances, uint64_t now_ns,
                             st_future_observer *observer, void *context);

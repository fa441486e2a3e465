/*
 * Snapshots, and the tracer's back end of breakpoints, on a target that a debugger holds.
 *
 * The session is passive: it reads the target and sets breakpoints, and only during a call, for
 * which the target must be stopped. It never resumes or steps. Not thread-safe.
 *
 * Programs need no order and no privilege level. Each is recognised by its code in memory, in the
 * kernel or in any number of user address spaces, whenever and wherever that code appears. They may
 * be in any language, but only those in Rust have futures.
 */
#pragma once

#include "target/target.h"
#include "tools/async/guest/given.h"

struct st_session;

/*
 * Begins a run of the tracer, which has none of the programs or the first few, and gets the rest.
 * It must get no more until the session is closed. The tracer, the target and the paths must
 * outlive it.
 */
struct st_session *st_session_open(struct st_tracer *tracer, struct st_target *target,
                                   const struct st_session_program *programs, size_t count,
                                   struct st_error *err);

/* Has firmware compared whole with its file, and not in samples. Call it first. */
void st_session_compare_whole(struct st_session *session);

/* Ends the tracer's run. It leaves the target alone: stop tracing first. */
void st_session_close(struct st_session *session);

/*
 * Starts tracing, or changes what is traced; CIDs and counts are kept. `root` names a function, or
 * is NULL to infer the roots.
 */
bool st_session_trace(struct st_session *session, const struct st_whitelist *whitelist,
                      const char *root, struct st_error *err);

/* Clears all breakpoints. Later snapshots still show the CIDs and counts. */
bool st_session_stop_tracing(struct st_session *session, struct st_error *err);

/* While tracing, makes the entry of this function fire a trigger. The name is not copied. */
bool st_session_add_trigger(struct st_session *session, const char *function, struct st_error *err);

enum st_hit {
    ST_HIT_FOREIGN, /* we have no breakpoint there */
    ST_HIT_HANDLED, /* the hart may go on, past the breakpoint */
    ST_HIT_FAILED,
};

/*
 * A hart has stopped at its pc. Call it once each time that one arrives at a breakpoint. It may
 * set more breakpoints.
 */
enum st_hit st_session_hit(struct st_session *session, const struct st_hart *hart,
                           struct st_error *err);

/*
 * While this or tracing is on, the session has breakpoints by which it finds each
 * position-independent program before its first instruction runs. There are none without one.
 */
bool st_session_watch_loads(struct st_session *session, bool is_on, struct st_error *err);

/* A program at a load bias. */
struct st_session_image {
    const char *path; /* as it was given */
    uint64_t bias;
};

typedef ST_VEC(struct st_session_image) st_session_images;

/* Appends each program at each bias that it is known to have. Any call may find more. */
void st_session_placements(const struct st_session *session, st_session_images *images);

/* The program whose code the hart is in. False if there is none. */
bool st_session_image_at(struct st_session *session, const struct st_hart *hart,
                         struct st_session_image *image);

/*
 * Appends the programs in the hart's address space, that with the pc first. For a hart in the
 * kernel, those of its process follow: by its page tables, or by a snapshot at this stop.
 */
void st_session_images_of(struct st_session *session, const struct st_hart *hart,
                          st_session_images *images);

/* It lasts until the next call on the session. */
struct st_session_stack {
    const char *place; /* "hart 0" or "user: app"; NULL in a process with none of the programs */
    bool is_user;
    struct st_registers registers;
    struct st_unwind_target view;
};

/*
 * Gives the hart's own stack, and returns 1. Returns 2 if the hart is in the kernel, and a snapshot
 * at this stop has found the user thread that it serves.
 */
size_t st_session_stacks(struct st_session *session, const struct st_hart *hart,
                         struct st_session_stack stacks[2]);

/*
 * Fills an empty tree, which must not outlive the session, with or without tracing. If the target
 * has failed, it holds what tracing has recorded.
 */
void st_session_snapshot(struct st_session *session, bool wants_locals, struct st_async_tree *tree);

/*
 * Warns once of each program that differs from the target's memory where no other explains that.
 * With `is_final` it also warns of those that were never seen, and fails if that holds for all.
 */
bool st_session_check_programs(struct st_session *session, bool is_final, struct st_error *err);

/* Compares what is above user mode now, so that a wrong build is reported before a long trace. */
bool st_session_find_kernel(struct st_session *session, struct st_error *err);

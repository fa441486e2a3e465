/*
 * Snapshots and tracing by breakpoints, on a target that the caller runs and stops.
 *
 * The session is passive: it reads the target and sets breakpoints, and only during a call, for
 * which the target must be stopped. It never resumes or steps. Not thread-safe.
 *
 * Programs need no order and no level. Each is recognised by its code in memory, in the kernel or
 * in any number of user address spaces, whenever that code appears.
 */
#pragma once

#include "locate/settings.h"
#include "target/target.h"
#include "tools/async/tree.h"

#define ST_SESSION_MAX_PROGRAMS 256
#define ST_NO_PROGRAM SIZE_MAX

struct st_session;
struct st_whitelist;

struct st_session_program {
    const char *path;
    uint64_t bias; /* a runtime address less its ELF address */

    /* Optional: it runs in this address space and no other, whatever the code there looks like. */
    bool has_satp;
    uint64_t satp; /* 0 for the kernel's level */
};

/* All that it points at must outlive the session. */
struct st_session_options {
    struct st_target *target;
    const struct st_session_program *programs;
    size_t program_count;
    const struct st_settings *settings; /* with the warner */
};

struct st_session *st_session_open(const struct st_session_options *options, struct st_error *err);

/* Leaves the target alone: stop tracing first. */
void st_session_close(struct st_session *session);

/*
 * Starts tracing, or changes what is traced; CIDs and counts are kept. `root` names a function, or
 * is NULL to infer the roots. The whitelist must last until the next such call.
 */
bool st_session_trace(struct st_session *session, const struct st_whitelist *whitelist,
                      const char *root, struct st_error *err);

/* Says that the target has not begun to run, so that no future can be older than the trace. */
void st_session_note_start(struct st_session *session);

/* Clears all breakpoints. Later snapshots still show the CIDs and counts. */
bool st_session_stop_tracing(struct st_session *session, struct st_error *err);

/* Makes st_session_hit report this function's entry in any program. The name is not copied. */
bool st_session_watch(struct st_session *session, const char *function, struct st_error *err);

enum st_hit {
    ST_HIT_FOREIGN, /* we have no breakpoint there */
    ST_HIT_HANDLED, /* the hart may go on, past the breakpoint */
    ST_HIT_WATCHED, /* the same, but it is at a function of st_session_watch */
    ST_HIT_FAILED,
};

/*
 * A hart has stopped at its pc. Call it once each time that one arrives at a breakpoint. It may
 * set and clear breakpoints, also the one that the hart is at.
 */
enum st_hit st_session_hit(struct st_session *session, const struct st_hart *hart,
                           struct st_error *err);

/* The function that the last ST_HIT_WATCHED was at. */
const char *st_session_watched(const struct st_session *session);

/* The index of the program whose code the hart is in, or ST_NO_PROGRAM. */
size_t st_session_program_of(struct st_session *session, const struct st_hart *hart);

/*
 * Fills an empty tree, which must not outlive the session, with or without tracing. If the
 * target has failed, it holds what tracing has recorded. False only when memory is out.
 */
bool st_session_snapshot(struct st_session *session, bool wants_locals, struct st_async_tree *tree,
                         struct st_error *err);

/*
 * Warns once of each program that differs from the target's memory where no other explains that.
 * With `is_final` it also warns of those that were never seen, and fails if that holds for all.
 */
bool st_session_check_programs(struct st_session *session, bool is_final, struct st_error *err);

/* Compares what is above user mode now, so that a wrong build is reported before a long trace. */
bool st_session_seek_kernel(struct st_session *session, struct st_error *err);

/* Adds CIDs and counts to a snapshot that was taken another way, as that of a Linux process is. */
bool st_session_annotate(struct st_session *session, struct st_async_tree *tree,
                         struct st_error *err);

/*
 * One crash, or one snapshot of a live process, whatever it was read from.
 *
 * A reader fills it and a report prints it. A string is NULL when it is unknown, and must last as
 * long as the crash. One thread uses a crash at a time.
 */
#pragma once

#include <symtrail/symtrail.h>

#include "base/must.h"
#include "base/text.h"

/* An argument or a local of a frame. Its strings are never NULL. */
struct st_crash_variable {
    const char *name;
    const char *type;
    const char *value;
    uint32_t level;      /* its function's place in the frame's inline chain, from the innermost */
    uint32_t first_line; /* of a local, which holds something else before it; or 0 */
    bool is_argument;
};

struct st_crash_frame {
    /* As the input has it: for a caller, the return address. */
    uint64_t address;

    /* The lookup of the call itself. What it points at must last as long as the crash. */
    struct symtrail_result result;
    struct st_module *module; /* that gave the result, or NULL */

    /* It returns from a signal handler, so the frames before it only handle the crash. */
    bool is_signal_return;

    /* The kernel found it on the stack but not in the call chain, and marked it "?". */
    bool is_guess;

    /* It left by a tail call, so it is not on the stack; the debug data proves that it ran. */
    bool is_tail_call;

    /* With `has_variables`, the debug data describes its functions. The array is in the crash. */
    bool has_variables;
    uint32_t variable_count;
    const struct st_crash_variable *variables; /* by level, then in the order of declaration */
};

/* The lock that a thread is blocked on. */
struct st_crash_wait {
    const char *kind; /* "mutex", "rwlock" or "thread"; NULL if it waits for none that we know */
    uint64_t address; /* of the lock */
    const char *name; /* of its variable */
    uint64_t owner;   /* a thread's id, or 0 if that is not known */
};

struct st_crash_thread {
    uint64_t tid;
    bool has_tid;
    bool crashed;
    const char *name;
    const char *role;      /* for a stack from the past: "freed by thread T1 here" */
    const char *note;      /* where and why unwinding stopped, if that was early */
    uint64_t stray_return; /* the return address that stopped it, if that follows no call; else 0 */
    struct st_crash_wait waits_for;
    size_t first_frame;
    size_t frame_count;
};

/* A file that was loaded, and cannot be used. */
struct st_crash_module {
    const char *path;    /* equal to the `module` of its frames' results */
    const char *problem; /* why no file is used for it, in words that do not repeat the path */
};

struct st_group_rules;

struct st_crash {
    const char *input;  /* a plain string, not owned */
    const char *format; /* a plain string, not owned: "core", "process", "coretrace", ... */
    uint64_t line;      /* where it begins in a log, from 1; else 0 */
    const char *program;
    const char *cause; /* "heap-use-after-free", "address 0x0 is not mapped" */
    uint64_t pid;      /* 0 if unknown */
    unsigned signal;   /* Linux's number; 0 if unknown */
    bool continues;    /* it was reported at a pause on a pipe, and has grown since */
    bool has_locals;   /* they were asked for */

    /* What its kind of input says about the stacks. */
    bool is_kernel;
    bool is_printed_by_program; /* so that its own handler may be on top */
    bool is_no_overflow;        /* the report would have named a stack overflow */

    ST_VEC(struct st_crash_thread) threads; /* in any order; reports put the crashed one first */
    ST_VEC(struct st_crash_frame) frames;   /* thread by thread, innermost first */
    ST_VEC(struct st_crash_module) modules;
    ST_VEC(const char *) findings; /* sentences, such as "Deadlock: ..." */

    const struct st_group_rules *group_rules; /* of the user, or NULL */

    struct st_target *target; /* owned, since the results point into it; NULL for a log */
    struct st_arena arena;
};

void st_crash_init(struct st_crash *crash, const char *input, const char *format);
void st_crash_free(struct st_crash *crash);

/* These two make a string in the crash. */
ST_INLINE const char *st_crash_string(struct st_crash *crash, struct st_slice content)
{
    return st_arena_string(&crash->arena, content);
}

#define st_crash_printf(crash, ...) st_arena_format(&(crash)->arena, __VA_ARGS__)

/* Each returns a zeroed item, which may move when the next of its kind is added. */
struct st_crash_thread *st_crash_add_thread(struct st_crash *crash);
struct st_crash_frame *st_crash_add_frame(struct st_crash *crash); /* to the last thread */

ST_INLINE struct st_crash_frame *st_crash_frames(const struct st_crash *crash,
                                                 const struct st_crash_thread *thread)
{
    return thread->frame_count ? crash->frames.items + thread->first_frame : NULL;
}

/* What the crash lists against the file of a frame, or NULL. */
const char *st_crash_problem_of(const struct st_crash *crash, const struct st_crash_frame *frame);

/* The first thread that crashed, else the first of all; NULL if there is none. */
const struct st_crash_thread *st_crash_primary_thread(const struct st_crash *crash);

/* The threads in the order of a report: the primary thread, then the others as they were added. */
const struct st_crash_thread *st_crash_thread_at(const struct st_crash *crash,
                                                 const struct st_crash_thread *primary,
                                                 size_t position);

/* A deep recursion: `length` frames that go on repeating the `period` frames before them. */
struct st_repeat {
    size_t length; /* 0 if there are too few to be worth folding */
    size_t period;
};

/* The repeat that begins at frame `index` of the thread. */
struct st_repeat st_crash_repeat_at(const struct st_crash *crash,
                                    const struct st_crash_thread *thread, size_t index);

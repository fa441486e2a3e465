/* What a back end is asked for, and what it reports. */
#pragma once

#include "arch/arch.h"
#include "base/clock.h"
#include "base/error.h"
#include "procfs/maps.h"

/* Our own machine, if we can unwind its samples; else NULL. */
ST_INLINE const struct st_arch *st_sampled_arch(void)
{
    const struct st_arch *arch = st_host_arch();
    return arch && arch->perf_layout ? arch : NULL;
}

/* Events that come from a recording. Neither /proc nor any process's memory is read for them. */
struct st_replay {
    const struct st_arch *arch; /* NULL if it cannot be unwound */

    /* Opens the file of a mapping, whose path is a C string; or fails with the reason. */
    struct st_file *(*open_file)(void *context, const struct st_mapping *mapping,
                                 struct st_error *err);
    void *context;
};

enum st_unwinding {
    ST_UNWIND_AUTO,  /* a copy of each stack, and frame pointers past its end */
    ST_UNWIND_FP,    /* frame pointers alone */
    ST_UNWIND_DWARF, /* the largest copy that the back end can make */
};

struct st_sampling {
    uint32_t frequency; /* per second of one thread's time */
    enum st_unwinding unwinding;
    bool is_wall;                   /* time off the processor is sampled too */
    const struct st_replay *replay; /* NULL for live events */

    /* The back end sets these. */
    uint32_t stack_bytes; /* the most that is copied of each user stack; 0 for none */
    uint32_t chain_limit; /* how many frames are followed by frame pointers */
    bool stops_at_holes;  /* a copy ends at the first page that the thread has never touched */
};

enum st_sample_kind {
    ST_SAMPLE_TICK,   /* the thread was running */
    ST_SAMPLE_WAIT,   /* it was off the processor from `off_ns` up to the sample's time */
    ST_SAMPLE_WAKER,  /* it woke another thread */
    ST_SAMPLE_SWITCH, /* it was leaving the processor; see switches.h */
};

#define ST_OTHER_COPIES 4

struct st_stack_copy {
    uint64_t address;
    size_t size;
    const uint8_t *bytes;
};

struct st_live_memory;
struct st_user_frames;

/* Its pointers last for one call. Times are of st_event_clock_ns, and ids of our PID namespace. */
struct st_sample {
    enum st_sample_kind kind;
    uint64_t weight; /* it stands for so many of its like; 0 is the same as 1 */
    uint64_t time_ns;
    uint32_t pid;
    uint32_t tid;
    uint32_t cpu;

    uint32_t woken_tid; /* of a waker */
    uint64_t off_ns;    /* of a wait */
    uint64_t woken_ns;  /* from then on it was runnable; 0 if it was blocked throughout */
    bool is_newborn;    /* the thread has not run before */

    /* What the kernel found, innermost first. For the user's it follows frame pointers. */
    const uint64_t *kernel;
    size_t kernel_depth;
    const uint64_t *user;
    size_t user_depth;
    bool is_kernel_cut; /* the chain has reached its limit */
    bool is_user_cut;
    bool is_32_bit; /* such code has no `registers` */

    const struct st_registers *registers; /* the user's; NULL unless the stack can be read */
    const uint8_t *stack;                 /* from the stack pointer up */
    size_t stack_size;
    bool is_stack_cut;                            /* the stack may go on where the copy ends */
    struct st_stack_copy others[ST_OTHER_COPIES]; /* first the main stack, if `stack` is not that */
    struct st_live_memory *live; /* in place of a copy, for a thread that stands still */

    const struct st_user_frames *frames; /* if the user's stack is unwound already */
};

enum st_change_kind {
    ST_CHANGE_MAP,
    ST_CHANGE_FORK, /* of a process or a thread */
    ST_CHANGE_EXEC,
    ST_CHANGE_NAME,
    ST_CHANGE_EXIT, /* or only the end of its reports: see st_tasks.unwatched */
    ST_CHANGE_LOST, /* any others may have been missed */

    /* A thread leaves its processor, or gets one; see switches.h. */
    ST_CHANGE_BLOCK,
    ST_CHANGE_PREEMPT,
    ST_CHANGE_RESUME,
};

struct st_change {
    enum st_change_kind kind;
    uint64_t time_ns;
    uint32_t pid;
    uint32_t tid;
    uint32_t parent_pid; /* of a fork */
    uint32_t parent_tid;
    struct st_slice name;      /* after an exec or a renaming */
    struct st_mapping mapping; /* always of code */
};

/* Hears of events in the order in which they happened. */
struct st_listener {
    void (*sample)(void *context, const struct st_sample *sample);
    void (*change)(void *context, const struct st_change *change);
    void *context;
};

ST_INLINE uint64_t st_period_ns(const struct st_sampling *sampling)
{
    return ST_NS_PER_SECOND / sampling->frequency;
}

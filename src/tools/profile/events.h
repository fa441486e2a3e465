/* What a back end is asked for, and what it reports. */
#pragma once

#include "arch/arch.h"
#include "base/clock.h"
#include "procfs/maps.h"

/* Our own machine, if we can unwind its samples; else NULL. */
ST_INLINE const struct st_arch *st_sampled_arch(void)
{
    const struct st_arch *arch = st_host_arch();
    return arch && arch->perf_layout ? arch : NULL;
}

struct st_sampling {
    uint32_t frequency;   /* per second of one processor's time */
    uint32_t stack_bytes; /* the most to copy of each user stack; 0 for none */
    uint32_t chain_limit; /* how many frames are followed by frame pointers; set by the sampler */
};

/* Its pointers last for one call. Times are of st_event_clock_ns, and ids of our PID namespace. */
struct st_sample {
    uint64_t time_ns;
    uint32_t pid;
    uint32_t tid;
    uint32_t cpu;

    /* What the kernel found, innermost first. For the user's it follows frame pointers. */
    const uint64_t *kernel;
    size_t kernel_depth;
    const uint64_t *user;
    size_t user_depth;
    bool is_kernel_cut; /* the chain has reached its limit */
    bool is_user_cut;
    bool is_32_bit; /* such code has no `registers` */

    const struct st_registers *registers; /* the user's; NULL unless the stack was copied */
    const uint8_t *stack;                 /* from the stack pointer up */
    size_t stack_size;
};

enum st_change_kind {
    ST_CHANGE_MAP,
    ST_CHANGE_FORK, /* of a process or a thread */
    ST_CHANGE_EXEC,
    ST_CHANGE_NAME,
    ST_CHANGE_EXIT, /* or only the end of its reports: see st_tasks.unwatched */
    ST_CHANGE_LOST, /* any others may have been missed */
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

/* A power of two that holds a quarter to half a second of a busy processor's largest samples. */
ST_INLINE size_t st_ring_size_for(const struct st_sampling *sampling)
{
    uint64_t per_second = sampling->frequency * (sampling->stack_bytes + 2 * ST_KIB);
    return (size_t)1 << st_bit_width(st_min(st_max(per_second, ST_MIB), 16 * ST_MIB) / 4);
}

ST_INLINE uint64_t st_period_ns(const struct st_sampling *sampling)
{
    return ST_NS_PER_SECOND / sampling->frequency;
}

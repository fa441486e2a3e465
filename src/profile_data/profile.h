/*
 * A profile: stacks of locations, each with a thread, a state, a count and perhaps times.
 *
 * The model does not know where counts come from: they may be samples or executed instructions.
 * Adding what is already there finds it again, and stacks share their outer frames. Fill in the
 * locations' results at any time before writing (profile_data/formats.h). Not thread-safe.
 */
#pragma once

#include <symtrail/symtrail.h>

#include "base/buffer.h"
#include "base/intern.h"
#include "base/must.h"

/* No mapping. */
#define ST_PROFILE_NONE ST_NOT_INTERNED

#define ST_INCOMPLETE "[incomplete]"

/* Readers refuse counts that add up to more. */
#define ST_LARGEST_TOTAL (1ULL << 62)

/* A part of a file at run-time addresses: what another machine needs to name them. */
struct st_profile_mapping {
    uint64_t start;
    uint64_t end;
    uint64_t file_offset; /* of `start` */
    const char *path;     /* or a name such as "[vdso]"; may be NULL */
    const char *build_id; /* in lower-case hex, or NULL */
};

/* Why a location has no name, where only the profile's maker can know it. */
struct st_profile_reason {
    const char *key; /* for JSON */
    const char *text;
};

struct st_profile_location {
    uint64_t runtime_addr; /* in a caller, inside its call: the return address less one */
    uint32_t mapping;      /* an index, or ST_PROFILE_NONE */
    bool is_kernel;
    bool is_mark;                           /* see st_profile_add_mark */
    bool is_named;                          /* from the start, so it needs no lookup */
    const struct st_profile_reason *reason; /* if not NULL, it stands for that of the result */

    /*
     * Never NULL in a profile, but blank until st_profile_result fills it. The source of a lookup
     * must stay open until the output is done.
     */
    const struct symtrail_result *result;
};

/*
 * One frame and, through its caller, all those outside it. So an index of a call stands for a whole
 * stack. Call 0 is the empty stack, and a caller's index is below its callee's.
 */
struct st_profile_call {
    uint32_t location;
    uint32_t caller;
};

/* A thread under one name. Thread 0 stands for none. Any member may be 0 or NULL. */
struct st_profile_thread {
    uint32_t pid;
    uint32_t tid;
    const char *name;         /* the root of its stacks in a flame graph */
    const char *process_name; /* of the main thread */
};

enum st_run_state {
    ST_RUN_RUNNING,
    ST_RUN_RUNNABLE, /* it waits for a processor */
    ST_RUN_BLOCKED,
    ST_RUN_SUSPENDED, /* an async task, at an await */
    ST_RUN_STATES,
};

extern const char *const st_run_state_names[ST_RUN_STATES];

/* Any other name stands for running. */
enum st_run_state st_run_state_named(struct st_slice name);

struct st_profile_stack {
    uint64_t count;
    uint32_t call;   /* the innermost */
    uint32_t thread; /* an index */
    enum st_run_state state;
    bool is_base; /* in a difference, it is from the earlier profile */
};

#define ST_SAMPLE_TIME_BITS 40
#define ST_SAMPLE_THREAD_BITS 22

/* A part of a stack's count. It begins at its time, and lasts for `count` periods. */
struct st_profile_sample {
    uint64_t time_us : ST_SAMPLE_TIME_BITS; /* since the profile's start */
    uint64_t thread : ST_SAMPLE_THREAD_BITS;
    uint64_t state : 2;
    uint32_t call;
    uint32_t count;
};

/* The part of a blocked stack's count that one thread ended, from one stack. */
struct st_profile_wakeup {
    struct st_profile_stack waiter;
    uint32_t waker_thread;
    uint32_t waker_call;
};

/* The text of the line of one frame of a location. */
struct st_profile_line {
    uint32_t location;
    uint32_t level; /* 0 for its innermost frame */
    const char *text;
};

/* A hash table of indexes into one of a profile's arrays, which has the keys. 0 is vacant. */
struct st_profile_slots {
    uint32_t *items;
    size_t size; /* a power of two, or 0 */
    size_t used;
};

struct st_profile {
    /* Set these as you learn them. The strings must outlive the profile. */
    const char *title;    /* what was profiled, such as a command line; may be NULL */
    const char *unit;     /* what is counted, as a plural in -s: "samples" unless you change it */
    uint64_t period_ns;   /* the time that one count stands for; 0 if it is no time */
    uint64_t start_ns;    /* since 1970; 0 if unknown */
    uint64_t duration_ns; /* 0 if unknown */
    uint64_t lost;        /* counts that were taken but never arrived */
    uint64_t throttled;   /* counts that the kernel did not take, to limit its own work */
    double sample_size;   /* the count of a typical sample: 1 unless you change it; 0 if exact */
    bool is_wall;         /* time off the processor is counted too */
    bool splits_threads;  /* the writers show each thread apart */
    ST_VEC(const char *) labels;          /* "KEY=VALUE", for those who store profiles */
    ST_VEC(struct st_profile_line) lines; /* for the page */

    /* Add to these only with the functions below. */
    ST_VEC(struct st_profile_mapping) mappings;
    ST_VEC(struct st_profile_location) locations;
    ST_VEC(struct st_profile_call) calls;
    ST_VEC(struct st_profile_thread) threads;
    ST_VEC(struct st_profile_sample) samples;
    ST_VEC(struct st_profile_stack) stacks; /* whole only after st_profile_tally */
    ST_VEC(struct st_profile_wakeup) wakeups;
    ST_VEC(const char *) notes;
    uint64_t total; /* the sum of all counts */
    uint64_t total_by_state[ST_RUN_STATES];
    uint64_t base_total; /* the part of `total` that is a base's */
    bool is_difference;  /* see profile_data/difference.h */
    uint32_t restarts;   /* an index of a call or a thread is void once this has changed */

    /* The rest is private. */
    bool is_tallied;
    struct st_arena arena;
    struct st_arena part_arena; /* for what st_profile_restart drops */
    struct st_interner mapping_ids;
    struct st_interner location_ids;
    st_u32s keyed_locations; /* the index for each of those ids */
    struct st_interner thread_ids;
    struct st_interner wakeup_ids;
    struct st_profile_slots address_slots; /* locations, plus one */
    struct st_profile_slots call_slots;    /* the calls that do not come right after their caller */
    struct st_buffer key;
};

void st_profile_init(struct st_profile *profile);
void st_profile_free(struct st_profile *profile);

/* Returns the mapping's index. Its strings are copied. Add the main program first, for pprof. */
uint32_t st_profile_add_mapping(struct st_profile *profile,
                                const struct st_profile_mapping *mapping);

/* Returns the location's index. In the kernel, an address is one location whatever its mapping. */
uint32_t st_profile_add_location(struct st_profile *profile, uint32_t mapping,
                                 uint64_t runtime_addr, bool is_kernel);

/* The same for one that equals no other. It shares the result, which may be NULL. */
uint32_t st_profile_add_distinct_location(struct st_profile *profile,
                                          const struct st_profile_location *location);

/* The location "[incomplete]", which is the outermost of a stack whose callers are missing. */
uint32_t st_profile_add_mark(struct st_profile *profile, const struct st_profile_reason *reason);

/* A location with no address, such as an await. `file` may be NULL. Its strings are copied. */
uint32_t st_profile_add_named_location(struct st_profile *profile, const char *function,
                                       const char *file, uint32_t line);

/* Room for a result, which lasts as long as the profile. */
struct symtrail_result *st_profile_new_result(struct st_profile *profile);

/* The location's result, to be filled in. */
struct symtrail_result *st_profile_result(struct st_profile *profile, size_t location);

/* A copy that may stand in a location's result; NULL for NULL and for an empty string. */
const char *st_profile_keep(struct st_profile *profile, struct st_slice text);

/* Adds a sentence on what the profile lacks, and why. */
#define st_profile_add_note(profile, ...)                                                          \
    st_vec_add(&(profile)->notes, st_arena_format(&(profile)->part_arena, __VA_ARGS__))

/* Returns the index of the call at `location` from `caller`. */
uint32_t st_profile_add_call(struct st_profile *profile, uint32_t caller, uint32_t location);

/* The same for several locations, innermost first: the kernel's come before the user's. */
uint32_t st_profile_add_calls(struct st_profile *profile, uint32_t caller,
                              const uint32_t *locations, size_t depth);

/* Returns the thread's index. Its strings are copied. */
uint32_t st_profile_add_thread(struct st_profile *profile, const struct st_profile_thread *thread);

/* Adds a count that has no time. */
void st_profile_add_stack(struct st_profile *profile, struct st_profile_stack stack);

/* Adds a count that begins `time_ns` after the profile's start. Samples may come in any order. */
void st_profile_add_sample(struct st_profile *profile, struct st_profile_stack stack,
                           uint64_t time_ns);

/* Says who ended a wait. The wait itself is added as a sample. */
void st_profile_add_wakeup(struct st_profile *profile, const struct st_profile_wakeup *wakeup);

/*
 * Merges all counts into distinct `stacks`, sorted by thread, state and call. The samples get the
 * same order, and then that of time. No count may be added afterwards.
 */
void st_profile_tally(struct st_profile *profile);

/* The bytes of the samples, calls and locations, with the tables that find them. */
size_t st_profile_memory(const struct st_profile *profile);

/* Begins the next part of a long recording. It keeps the settings, mappings and locations. */
void st_profile_restart(struct st_profile *profile);

/* Whether its name, such as "[libz.so+0x1a40]", only tells a function without a symbol apart. */
ST_INLINE bool st_is_stand_in(const struct st_profile_location *location)
{
    const struct symtrail_result *result = location->result;
    return !location->is_named && !result->symbol && result->frame.function &&
           result->frame.function[0] == '[';
}

ST_INLINE bool st_sample_is_of(const struct st_profile_sample *sample,
                               const struct st_profile_stack *stack)
{
    return sample->call == stack->call && sample->thread == stack->thread &&
           sample->state == stack->state;
}

/* Loops over a stack's locations, innermost first. */
#define ST_EACH_CALL(each, profile, innermost)                                                     \
    for (const struct st_profile_call *each = &(profile)->calls.items[innermost];                  \
         each != (profile)->calls.items; each = &(profile)->calls.items[each->caller])

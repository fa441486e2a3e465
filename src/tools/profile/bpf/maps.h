/* The state of the BPF programs. The loader sizes the maps that have an entry for each processor.
 */
#pragma once

#include "tools/profile/bpf/kernel.h"
#include "tools/profile/bpf/protocol.h"

#define BLOCK (ST_BPF_BLOCK_WORDS * WORD)
#define BLOCKS_PER_PAGE (ST_BPF_PAGE / BLOCK)

struct block {
    __u64 words[ST_BPF_BLOCK_WORDS];
};

struct stack_page {
    struct block blocks[BLOCKS_PER_PAGE];
};

struct shadow_page {
    struct stack_page page;
    __u64 mirrored[BLOCKS_PER_PAGE]; /* a bit for each word that the mirror does not have as 0 */
};

/* Which words of the stack that is being sent are of no use to the reader. */
struct word_filter {
    __u64 address_mask;
    __u64 heap;
    __u64 heap_size;
    __u64 arguments; /* from here up, small numbers count too */
};

struct scratch {
    __u64 is_busy;     /* a tick may interrupt one of the other programs */
    __u64 head;        /* of the lane, with the records that are not yet published */
    __u64 followed_ns; /* the time of the last tick, if that was in a followed thread; or 0 */
    __u64 credit;      /* toward the next sample of a deep stack */

    /* A wait that has ended, of the thread that this processor is switching to. */
    __u64 resuming; /* its task, or 0 */
    struct st_bpf_sample wait;
    __u64 wait_chain[ST_BPF_MAX_DEPTH];

    struct st_bpf_sample sample;
    __u64 registers[ST_BPF_MAX_REGISTERS];
    struct word_filter filter;
    struct stack_page page;
    __u8 padding[ST_BPF_PAGE]; /* the verifier allows for a whole page at the last offset */
};

struct thread_notes {
    __u64 off_ns;   /* 0 while it is on a processor */
    __u64 woken_ns; /* 0 while it is blocked */

    /* The mapping that its stack pointer was last seen in. */
    __u64 low;
    __u64 high;
    __u32 runs_go;
    __u32 go_tries; /* how often it was looked at for that in vain */
};

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __uint(max_entries, 1);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(struct st_bpf_state));
} state SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(struct st_bpf_lane));
} lanes SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(struct shadow_page));
} shadows SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, 1);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(struct scratch));
} scratches SEC(".maps");

/* The iterator's own, since it may be preempted. */
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, 1);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(struct st_bpf_open_wait));
} listing SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_TASK_STORAGE);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __type(key, int);
    __type(value, struct thread_notes);
} threads SEC(".maps");

/* It only wakes the reader, when a lane is filling up. */
struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
} doorbell SEC(".maps");

static __always_inline void *entry_of(void *map, __u32 index)
{
    return bpf_map_lookup_elem(map, &index);
}

static __always_inline struct st_bpf_state *shared_state(void)
{
    return entry_of(&state, 0);
}

static __always_inline struct scratch *own_scratch(void)
{
    return entry_of(&scratches, 0);
}

static __always_inline struct st_bpf_lane *own_lane(void)
{
    return entry_of(&lanes, bpf_get_smp_processor_id());
}

static __always_inline struct thread_notes *notes_of(struct task_struct *task)
{
    return bpf_task_storage_get(&threads, task, 0, 0);
}

static __always_inline struct thread_notes *new_notes_of(struct task_struct *task)
{
    return bpf_task_storage_get(&threads, task, 0, BPF_LOCAL_STORAGE_GET_F_CREATE);
}

static __always_inline __u64 lane_used(const struct st_bpf_lane *lane,
                                       const struct scratch *scratch)
{
    return scratch->head - *(const volatile __u64 *)&lane->tail;
}

/* Where the next record goes. */
static __always_inline void *lane_end(struct st_bpf_lane *lane, const struct scratch *scratch)
{
    return lane->bytes + (scratch->head & (ST_BPF_LANE_SIZE - WORD));
}

/* The reader comes by on a timer; waking it costs more than a sample does. */
static __always_inline void lane_publish(struct st_bpf_lane *lane, const struct scratch *scratch)
{
    __sync_lock_test_and_set(&lane->head, scratch->head); /* in BPF, this orders all stores */
    if (lane_used(lane, scratch) >= ST_BPF_LANE_SIZE / 8 && !lane->has_rung) {
        lane->has_rung = 1;
        bpf_ringbuf_output(&doorbell, &lane->has_rung, WORD, BPF_RB_FORCE_WAKEUP);
    }
}

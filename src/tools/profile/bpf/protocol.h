/*
 * What the BPF programs and their loader share. It is compiled for both, so it uses no libc.
 *
 * Each processor has a lane, which is a ring of records, and a shadow, which holds the stacks that
 * it has sampled. A sample compares the thread's stack with the shadow, and sends only the words
 * that differ. The reader applies them to its mirror of the shadow, where the stack then lies
 * whole. The shadow is only a dictionary: if two stacks meet in it, more is sent, and none is
 * wrong.
 *
 * An unwinder needs only addresses of code and of stacks. So the mirror has 0 for the words that
 * can be neither: small numbers, what is too wide for an address, and pointers into the brk heap.
 */
#pragma once

#include <linux/types.h>

#define ST_BPF_MAX_DEPTH 127       /* the kernel's default for perf_event_max_stack */
#define ST_BPF_MAX_USER_DEPTH 1024 /* where the program follows frame pointers itself */
#define ST_BPF_MAX_REGISTERS 34
#define ST_BPF_MAX_PIDS (1 << 22) /* the kernel's PID_MAX_LIMIT */

#define ST_BPF_PAGE 4096
#define ST_BPF_BLOCK_WORDS 64
#define ST_BPF_ADDRESS_UNITS 3
#define ST_BPF_ADDRESS_BITS (16 * ST_BPF_ADDRESS_UNITS)
#define ST_BPF_PARTS 5
#define ST_BPF_FIXED_PAGES                                                                         \
    24 /* a shadow begins with these, for all parts but a thread's main stack */
#define ST_BPF_LANE_SIZE (2 << 20)
#define ST_BPF_MAX_RECORD (3 * ST_BPF_PAGE)

enum st_bpf_subject {
    ST_BPF_PROCESSES, /* those in `followed` */
    ST_BPF_CGROUP,
    ST_BPF_ALL,
};

/* Which words of the kernel's struct pt_regs hold what. */
struct st_bpf_slots {
    __u32 count; /* 0 on a machine that we cannot unwind */
    __u32 pc;
    __u32 sp;
    __u32 fp; /* 0 unless frame records can be followed from this word */
    __u32 goroutine;
    __u32 mode; /* the code is of 32 bits if this word, masked, has this value */
    __u64 mode_mask;
    __u64 mode_32_bit;
};

/* The one value of the map "state", which the loader maps into its memory. */
struct st_bpf_state {
    __u64 period_ns;
    __u64 cgroup;        /* its id */
    __u32 subject;       /* an enum st_bpf_subject */
    __u32 only_tid;      /* or 0 */
    __u32 pid_namespace; /* its inode. Tasks outside it are never sampled */
    __u32 is_outermost;  /* that namespace numbers tasks as the kernel does */
    __u32 shadow_pages;  /* of each processor; 0 to send neither stacks nor registers */
    __u32 chain_limit;   /* of bpf_get_stack */
    __u64 address_mask;  /* it takes off a return address's signature */
    __u64 has_heap_code; /* some process runs code in its brk heap */
    __u64 guessed_stack; /* how much is copied of a stack whose end is not known */
    __u64 saved_sp; /* in a signal's context: the distance from uc_stack to the stack pointer */
    struct st_bpf_slots slots;
    __u64 followed[ST_BPF_MAX_PIDS / 64]; /* a bit per process */
};

/* A ring with one writer and one reader. The positions only grow. */
struct st_bpf_lane {
    __u64 head;
    __u64 lost;         /* in periods */
    __u64 unsampled_ns; /* by which ticks came late, in threads that are followed */
    __u64 writer_padding[5];
    __u64 tail;
    __u64 has_rung; /* the doorbell; the reader clears it */
    __u64 reader_padding[6];
    __u8 bytes[ST_BPF_LANE_SIZE + ST_BPF_MAX_RECORD]; /* a record runs past the end, unsplit */
};

enum st_bpf_record_kind {
    ST_BPF_BLOCK,
    ST_BPF_TICK,
    ST_BPF_WAIT,
    ST_BPF_WAKER,
};

struct st_bpf_header {
    __u16 kind;
    __u16 size; /* of the whole record; a multiple of 8 */
};

/*
 * New words for the mirror. Each has a bit in one mask, or in both:
 *   `cleared` alone   it is 0;
 *   `sent` alone      it is an address, in three units with the lowest first;
 *   both              it lies so many words above the block's own address, in one unit.
 * The record ends with the word that has the last unit.
 */
struct st_bpf_block {
    struct st_bpf_header header;
    __u32 number;
    __u64 address;
    __u64 sent;
    __u64 cleared;
    __u16 units[ST_BPF_BLOCK_WORDS * ST_BPF_ADDRESS_UNITS];
};

/* A part of a thread's memory, and where the shadow has it now. */
struct st_bpf_part {
    __u64 address;
    __u32 size;
    __u32 offset;
};

/* After it come the kernel's addresses, the user's, and the registers, with no gaps. */
struct st_bpf_sample {
    struct st_bpf_header header;
    __u32 weight;
    __u64 time_ns;
    __u32 pid;
    __u32 tid;
    __u64 off_ns;    /* of a wait: when it left the processor */
    __u64 woken_ns;  /* and when it could run again; 0 while it cannot */
    __u32 woken_tid; /* of a waker */
    __u16 kernel_depth;
    __u16 user_depth;
    __u8 register_count;
    __u8 is_user_cut;
    __u8 is_32_bit;
    __u8 is_stack_cut;
    __u8 is_newborn;
    struct st_bpf_part parts[ST_BPF_PARTS]; /* from the stack pointer up; then what that leads to */
};

/* What the iterator writes for each followed thread that is not on a processor. */
struct st_bpf_open_wait {
    struct st_bpf_sample head;
    __u64 registers[ST_BPF_MAX_REGISTERS];
    __u64 kernel[ST_BPF_MAX_DEPTH];
};

/*
 * How many wall-clock ticks have come before a time. Each period has one, at a place that looks
 * random, so that no timer falls in step with them. A wait counts for the ticks inside it: that is
 * unbiased for waits of any length, and adds up to the same however a wait is cut into parts.
 */
static inline __attribute__((always_inline, unused)) __u64 st_wall_ticks(__u64 time_ns,
                                                                         __u64 period_ns)
{
    __u64 number = time_ns / period_ns;
    __u64 mixed = number * 0x9e3779b97f4a7c15ULL;
    mixed = (mixed ^ mixed >> 32) * 0xd6e8feb86659fd93ULL;
    return number + (time_ns - number * period_ns > ((mixed >> 32) * period_ns >> 32));
}

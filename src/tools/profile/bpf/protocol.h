/* What the BPF program and its loader share. It is compiled for both, so it uses no libc. */
#pragma once

#include <linux/types.h>

#define ST_BPF_MAX_DEPTH 127       /* the kernel's default for perf_event_max_stack */
#define ST_BPF_MAX_USER_DEPTH 1024 /* where the program follows frame pointers itself */
#define ST_BPF_MAX_REGISTERS 34
#define ST_BPF_MAX_STACK 65536
#define ST_BPF_MAX_PIDS (1 << 22) /* the kernel's PID_MAX_LIMIT */

/* The one value of the map "state", which the loader maps into its memory. */
struct st_bpf_state {
    __u64 lost;
    __u64 unsampled_ns; /* by which ticks came late, in processes that are followed */
    __u64 period_ns;
    __u64 ring_size;
    __u32 pid_namespace; /* its inode. Tasks outside it are never sampled */
    __u32 follows_all;   /* else only the processes in `followed` */
    __u32
        stack_bytes; /* the most to copy of a user stack; 0 for no copy, and to send no registers */
    __u32 register_count; /* how many words of struct pt_regs to send */
    __u32 sp_slot;        /* which of them is the stack pointer */
    __u32 chain_limit;    /* of bpf_get_stack */
    __u32 fp_slot;        /* 0 unless a longer chain can be followed from this word */
    __u32 mode_slot;      /* the code is of 32 bits if this word, masked, has this value */
    __u64 mode_mask;
    __u64 mode_32_bit;
    __u64 followed[ST_BPF_MAX_PIDS / 64]; /* a bit per process */
};

/* After it come the kernel's addresses, the user's, the registers and the stack, with no gaps. */
struct st_bpf_sample {
    __u64 time_ns;
    __u32 pid;
    __u32 tid;
    __u32 cpu;
    __u32 stack_size;
    __u16 kernel_depth;
    __u16 user_depth;
    __u16 register_count;
    __u8 is_user_cut;
    __u8 is_32_bit;
};

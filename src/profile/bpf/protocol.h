/* What the BPF program and its loader share. It is compiled for both, so it uses no libc. */
#pragma once

#include <linux/types.h>

#define ST_BPF_MAX_DEPTH 127 /* the kernel's default for perf_event_max_stack */
#define ST_BPF_MAX_REGISTERS 34
#define ST_BPF_MAX_STACK 65536
#define ST_BPF_MAX_PIDS (1 << 22) /* the kernel's PID_MAX_LIMIT */

/* The one value of the map "state", which the loader maps into its memory. */
struct st_bpf_state {
    __u64 lost;
    __u64 wake_at;        /* how full the ring may get, in bytes, before the reader is woken */
    __u32 pid_namespace;  /* its inode. Tasks outside it are never sampled */
    __u32 follows_all;    /* else only the processes in `followed` */
    __u32 stack_bytes;    /* the most to copy of a user stack; 0 for no copy, and no registers */
    __u32 register_count; /* how many words of struct pt_regs to send */
    __u32 sp_slot;        /* which of them is the stack pointer */
    __u32 unused;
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
    __u32 register_count;
};

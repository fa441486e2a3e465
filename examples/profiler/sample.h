/* What the BPF program sends for each tick. */
#pragma once

#include <linux/types.h>

#define KERNEL_DEPTH 64
#define CHUNK_SIZE 512
#define CHUNK_COUNT 64

struct sample {
    __u64 pc, sp, fp, link;
    __s64 kernel_size; /* in bytes, or negative */
    __u64 kernel[KERNEL_DEPTH];
    __u64 stack_size;
    char stack[CHUNK_COUNT][CHUNK_SIZE];
};

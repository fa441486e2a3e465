/* Sending the words of a stack that differ from the shadow; see protocol.h. */
#pragma once

#include "tools/profile/bpf/extent.h"

/* These are global, so that the verifier goes through each once and not for each call. */
int diff_block(const struct block *now, struct block *known, struct st_bpf_block *out);
int send_page(__u64 from, __u64 to, __u32 place);
int send_stack(const struct extent *stack, int is_of_handler, struct st_bpf_part *part);

/* 1 if the value is not 0, without a branch for the verifier to follow or the processor to miss. */
static __always_inline __u64 any_bit(__u64 value)
{
    __u64 negated = -value;
    barrier_var(negated);
    return (value | negated) >> 63;
}

/* Brings `known` up to date, and returns how many words of `out` that takes. */
__noinline int diff_block(const struct block *now, struct block *known, struct st_bpf_block *out)
{
    if (!now || !known || !out) {
        return 0;
    }
    __u64 difference = 0;
#pragma unroll
    for (int i = 0; i < ST_BPF_BLOCK_WORDS; i++) {
        difference |= now->words[i] ^ known->words[i];
        barrier_var(difference);
    }
    if (!difference) {
        return 0;
    }

    __u64 count = 0;
    __u64 changed = 0;
#pragma unroll
    for (int i = 0; i < ST_BPF_BLOCK_WORDS; i++) {
        __u64 word = now->words[i];
        __u64 differs = any_bit(word ^ known->words[i]);
        known->words[i] = out->words[count] = word;
        count += differs;
        changed |= differs << i;
        barrier_var(changed);
    }
    out->changed = changed;
    return (int)count;
}

/*
 * Sends what is new between two addresses of one page. A page that cannot be read is an untouched
 * part of a large frame, and the helper leaves zeros for it. False if the lane is full.
 */
__noinline int send_page(__u64 from, __u64 to, __u32 place)
{
    struct st_bpf_state *shared = shared_state();
    struct scratch *scratch = own_scratch();
    struct st_bpf_lane *lane = own_lane();
    struct stack_page *known =
        shared ? entry_of(&shadows, bpf_get_smp_processor_id() * shared->shadow_pages + place) : 0;
    if (!scratch || !lane || !known ||
        lane_used(lane, scratch) > ST_BPF_LANE_SIZE - 2 * ST_BPF_MAX_RECORD) {
        return 0;
    }

    __u64 start = from % ST_BPF_PAGE;
    __u64 size = ((to + BLOCK - 1) & ~(BLOCK - 1)) - from;
    __u64 first = start / BLOCK;
    barrier_var(size);
    if (size > ST_BPF_PAGE) {
        return 0;
    }
    if (start % BLOCK != 0) { /* what lies below the stack pointer is of no interest */
        bpf_probe_read_kernel(&scratch->page.blocks[first], BLOCK, &known->blocks[first]);
    }
    bpf_probe_read_user((__u8 *)&scratch->page + start, (__u32)size, (void *)from);

    for (__u64 i = 0; i < BLOCKS_PER_PAGE && i * BLOCK < start + size; i++) {
        struct st_bpf_block *out = lane_end(lane, scratch);
        int count = i < first ? 0 : diff_block(&scratch->page.blocks[i], &known->blocks[i], out);
        if (count) {
            out->header.kind = ST_BPF_BLOCK;
            out->header.size = (__u16)(sizeof *out - BLOCK + (__u64)count * WORD);
            out->number = (__u32)(place * BLOCKS_PER_PAGE + i);
            scratch->head += out->header.size;
        }
    }
    return 1;
}

struct page_run {
    __u64 low;
    __u64 high;
    __u32 place; /* of the lowest page in the shadow */
    __u32 is_sent;
};

static long send_next_page(__u32 number, void *context)
{
    struct page_run *run = context;
    __u64 page = (run->low & ~(__u64)(ST_BPF_PAGE - 1)) + (__u64)number * ST_BPF_PAGE;
    __u64 from = page < run->low ? run->low : page;
    __u64 to = page + ST_BPF_PAGE > run->high ? run->high : page + ST_BPF_PAGE;
    run->is_sent = (__u32)send_page(from, to, run->place + number);
    return !run->is_sent;
}

static __always_inline __u64 pages_of(const struct extent *stack)
{
    return (stack->high - 1) / ST_BPF_PAGE - stack->low / ST_BPF_PAGE + 1;
}

/* The stack must fit the shadow. Its top keeps its place there. False if the lane is full. */
__noinline int send_stack(const struct extent *stack, int is_of_handler, struct st_bpf_part *part)
{
    struct st_bpf_state *shared = shared_state();
    if (!shared || !stack || !part) {
        return 0;
    }
    __u64 pages = pages_of(stack);
    __u64 room = shared->shadow_pages - ST_BPF_SIGNAL_PAGES;
    __u64 key = (stack->high - 1) / ST_BPF_PAGE + (bpf_get_current_pid_tgid() >> 32);
    __u64 end = (key * 0x9e3779b97f4a7c15ULL >> 32) * room >> 32;
    end = is_of_handler ? 0 : end < pages ? room : end;

    struct page_run run = {stack->low, stack->high, (__u32)(ST_BPF_SIGNAL_PAGES + end - pages), 0};
    bpf_loop((__u32)pages, send_next_page, &run, 0);
    part->address = stack->low;
    part->size = (__u32)(stack->high - stack->low);
    part->offset = (__u32)((__u64)run.place * ST_BPF_PAGE + stack->low % ST_BPF_PAGE);
    return (int)run.is_sent;
}

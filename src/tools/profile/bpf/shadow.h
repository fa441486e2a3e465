/* Sending the words of a stack that differ from the shadow; see protocol.h. */
#pragma once

#include "tools/profile/bpf/extent.h"

#define UNIT_BITS 16
#define NEAR_BYTES (WORD << UNIT_BITS)
#define LOWEST_CODE ST_BPF_PAGE

/* These are global, so that the verifier goes through each once and not for each call. */
int blocks_differ(const struct block *now, const struct block *known);
int encode_block(const struct block *now, struct block *known, struct st_bpf_block *out,
                 const struct word_filter *filter);
int send_page(__u64 from, __u64 to, __u32 place);
int send_stack(const struct extent *stack, __u64 fixed_end, struct st_bpf_part *part);

__noinline int blocks_differ(const struct block *now, const struct block *known)
{
    __u64 difference = 0;
    if (!now || !known) {
        return 0;
    }
#pragma unroll
    for (int i = 0; i < ST_BPF_BLOCK_WORDS; i++) {
        difference |= now->words[i] ^ known->words[i];
        barrier_var(difference);
    }
    return difference != 0;
}

/*
 * Brings `known` up to date, fills the masks and the units of a record that has its address, and
 * returns how many units there are. The sums are kept in the record, where the verifier does not
 * follow each value that they can have.
 */
__noinline int encode_block(const struct block *now, struct block *known, struct st_bpf_block *out,
                            const struct word_filter *filter)
{
    if (!now || !known || !out || !filter) {
        return 0;
    }
    volatile struct st_bpf_block *sums = out;
    __u64 lowest = out->address + BLOCK > filter->arguments ? 1 : LOWEST_CODE;
    sums->sent = sums->cleared = sums->number = 0;

    for (int i = 0; i < ST_BPF_BLOCK_WORDS; i++) {
        __u64 word = now->words[i];
        if (word == known->words[i]) {
            continue;
        }
        known->words[i] = word;
        word &= filter->address_mask;

        __u64 count = sums->number;
        __u64 distance = word - out->address;
        if (count > (ST_BPF_BLOCK_WORDS - 1) * ST_BPF_ADDRESS_UNITS) {
            return 0;
        }
        if ((distance & ~(NEAR_BYTES - WORD)) == 0) {
            out->units[count] = (__u16)(distance / WORD);
            sums->number = (__u32)count + 1;
            sums->sent |= 1ULL << i;
            sums->cleared |= 1ULL << i;
        } else if (word < lowest || word >> ST_BPF_ADDRESS_BITS ||
                   word - filter->heap < filter->heap_size) {
            sums->cleared |= 1ULL << i;
        } else {
            out->units[count] = (__u16)word;
            out->units[count + 1] = (__u16)(word >> UNIT_BITS);
            out->units[count + 2] = (__u16)(word >> 2 * UNIT_BITS);
            sums->number = (__u32)count + ST_BPF_ADDRESS_UNITS;
            sums->sent |= 1ULL << i;
        }
    }
    return (int)sums->number;
}

static __always_inline void send_block(struct scratch *scratch, struct st_bpf_lane *lane,
                                       struct shadow_page *known, __u64 page_addr, __u32 place,
                                       __u64 index)
{
    struct st_bpf_block *out = lane_end(lane, scratch);
    out->address = page_addr + index * BLOCK;
    __u64 count = (__u64)encode_block(&scratch->page.blocks[index], &known->page.blocks[index], out,
                                      &scratch->filter);

    __u64 *mirrored = &known->mirrored[index];
    out->cleared &= *mirrored | out->sent;
    *mirrored = (*mirrored & ~out->cleared) | out->sent;
    if (out->sent | out->cleared) {
        __u64 size = sizeof *out - sizeof out->units + count * sizeof *out->units;
        out->header.kind = ST_BPF_BLOCK;
        out->header.size = (__u16)((size + WORD - 1) & ~(WORD - 1));
        out->number = (__u32)(place * BLOCKS_PER_PAGE + index);
        scratch->head += out->header.size;
    }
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
    struct shadow_page *known =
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
        bpf_probe_read_kernel(&scratch->page.blocks[first], BLOCK, &known->page.blocks[first]);
    }
    bpf_probe_read_user((__u8 *)&scratch->page + start, (__u32)size, (void *)from);

    for (__u64 i = 0; i < BLOCKS_PER_PAGE && i * BLOCK < start + size; i++) {
        if (i >= first && blocks_differ(&scratch->page.blocks[i], &known->page.blocks[i])) {
            send_block(scratch, lane, known, from - start, place, i);
        }
    }
    return 1;
}

/* A coroutine may have its stack in the heap. */
static __always_inline void choose_filter(struct word_filter *filter, const struct extent *stack,
                                          const struct st_bpf_state *shared)
{
    struct mm_struct *memory = ((struct task_struct *)bpf_get_current_task_btf())->mm;
    __u64 heap_size = memory->brk - memory->start_brk;
    int has_stack = stack->low - memory->start_brk < heap_size;
    filter->address_mask = shared->address_mask;
    filter->heap = memory->start_brk;
    filter->heap_size = has_stack || shared->has_heap_code ? 0 : heap_size;
    filter->arguments = memory->start_stack;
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

/*
 * The stack must fit the shadow. It ends at a given page among the fixed ones, or with 0 at one
 * that follows from its top. False if the lane is full.
 */
__noinline int send_stack(const struct extent *stack, __u64 fixed_end, struct st_bpf_part *part)
{
    struct st_bpf_state *shared = shared_state();
    struct scratch *scratch = own_scratch();
    if (!shared || !scratch || !stack || !part) {
        return 0;
    }
    choose_filter(&scratch->filter, stack, shared);

    /* With another filter, the mirror's zeros no longer hold; so the stack takes another place. */
    __u64 pages = pages_of(stack);
    __u64 room = shared->shadow_pages - ST_BPF_FIXED_PAGES;
    __u64 key = (stack->high - 1) / ST_BPF_PAGE + (bpf_get_current_pid_tgid() >> 32) +
                shared->has_heap_code;
    __u64 end = (key * 0x9e3779b97f4a7c15ULL >> 32) * room >> 32;
    end = fixed_end ? fixed_end : ST_BPF_FIXED_PAGES + (end < pages ? room : end);

    struct page_run run = {stack->low, stack->high, (__u32)(end - pages), 0};
    bpf_loop((__u32)pages, send_next_page, &run, 0);
    part->address = stack->low;
    part->size = (__u32)(stack->high - stack->low);
    part->offset = (__u32)((__u64)run.place * ST_BPF_PAGE + stack->low % ST_BPF_PAGE);
    return (int)run.is_sent;
}

/* Taking one sample of the current thread: its registers, its stack and its frame pointers. */
#pragma once

#include "tools/profile/bpf/goroutine.h"
#include "tools/profile/bpf/shadow.h"
#include "tools/profile/bpf/subjects.h"

#define CHAIN_BYTES (ST_BPF_MAX_DEPTH * WORD)
#define MAX_CHAINS (CHAIN_BYTES + ST_BPF_MAX_USER_DEPTH * WORD)
#define MOST_STACK_SWITCHES 4

/* Of the fixed pages, Go's three structs have two each. The rest is for the inner of two stacks. */
#define STRUCT_PAGES 2
#define INNER_PAGES (ST_BPF_FIXED_PAGES - 3 * STRUCT_PAGES)

/* Each period pays for comparing this much. A deeper stack is sampled less often, and weighs more.
 */
#define BYTES_PER_PERIOD (256 << 10)
#define MOST_WEIGHT 256
#define FULL_CREDIT MOST_WEIGHT
#define MOST_CREDIT (16 * FULL_CREDIT)

enum outcome {
    SENT,
    SKIPPED,
    LANE_FULL,
};

/* These are global, so that the verifier goes through each once and not for each call. */
int send_stacks(__u64 periods);
int follow_records(void);

static __always_inline __u64 chain_depth(long size)
{
    barrier_var(size);
    return size < 0 || size > (long)CHAIN_BYTES ? 0 : (__u64)size / WORD;
}

static __always_inline __u64 register_at(const struct scratch *scratch, __u64 slot)
{
    barrier_var(slot);
    return slot < ST_BPF_MAX_REGISTERS ? scratch->registers[slot] : 0;
}

/* Copies the user's registers of a task, and returns their count. 0 for 32-bit code. */
static __always_inline __u8 take_registers(struct task_struct *task, __u64 *registers,
                                           struct st_bpf_sample *sample,
                                           const struct st_bpf_slots *slots)
{
    void *saved = (void *)bpf_task_pt_regs(task);
    __u64 count = slots->count;
    __u64 mode = slots->mode;
    barrier_var(count);
    barrier_var(mode);
    if (count == 0 || count > ST_BPF_MAX_REGISTERS || mode >= ST_BPF_MAX_REGISTERS ||
        bpf_probe_read_kernel(registers, (__u32)(count * WORD), saved) != 0) {
        return 0;
    }
    sample->is_32_bit = (registers[mode] & slots->mode_mask) == slots->mode_32_bit;
    return sample->is_32_bit ? 0 : (__u8)count;
}

/* Cuts a stack that the shadow has no room for. */
static __always_inline void fit(struct extent *stack, __u64 pages)
{
    if (pages_of(stack) > pages) {
        stack->high = (stack->low / ST_BPF_PAGE + pages) * ST_BPF_PAGE;
        stack->is_guess = 1;
    }
}

/* Where the thread has left its main stack, it fills both. Otherwise `inner` stays empty. */
static __always_inline void find_stacks(const struct scratch *scratch,
                                        const struct st_bpf_state *shared, struct extent *inner,
                                        struct extent *stack, struct go_thread *go)
{
    struct task_struct *task = bpf_get_current_task_btf();
    __u64 sp = register_at(scratch, shared->slots.sp);
    if (sp - task->sas_ss_sp >= task->sas_ss_size) {
        stack->low = sp;
        go->own = register_at(scratch, shared->slots.goroutine);
        find_extent(stack, go->own);
        if (pages_of(stack) <= INNER_PAGES && find_go_thread(go) && go->stack.high) {
            *inner = *stack;
            *stack = go->stack;
        }
        return;
    }

    struct extent of_handler = {sp, task->sas_ss_sp + task->sas_ss_size, 0};
    stack->low = pages_of(&of_handler) <= INNER_PAGES ? interrupted_sp(task, shared) : 0;
    if (stack->low) {
        *inner = of_handler;
        find_extent(stack, 0);
    } else {
        *stack = of_handler;
    }
}

static __always_inline int send_struct(__u64 address, __u64 words, __u64 number,
                                       struct st_bpf_sample *sample)
{
    struct extent bytes = {address, address + words * WORD, 0};
    return !address || send_stack(&bytes, (number + 1) * STRUCT_PAGES, &sample->parts[number + 2]);
}

static __always_inline int send_go_structs(const struct go_thread *go, struct st_bpf_sample *sample)
{
    return !go->thread || (send_struct(go->own, G_WORDS, 0, sample) &&
                           send_struct(go->thread, M_WORDS, 1, sample) &&
                           send_struct(go->current, G_WORDS, 2, sample));
}

/* One sample in so many is taken of a stack of this size. It is a power of two. */
static __always_inline __u32 weight_for(__u64 size, __u64 periods)
{
    __u64 weight = (size - 1) / (periods * BYTES_PER_PERIOD) % MOST_WEIGHT;
    weight |= weight >> 1;
    weight |= weight >> 2;
    weight |= weight >> 4;
    return (__u32)weight + 1;
}

/* Fills the parts and the weight of the scratch's sample. Returns an enum outcome. */
__noinline int send_stacks(__u64 periods)
{
    struct st_bpf_state *shared = shared_state();
    struct scratch *scratch = own_scratch();
    if (!shared || !scratch) {
        return SKIPPED;
    }
    struct st_bpf_sample *sample = &scratch->sample;
    struct extent inner = {0};
    struct extent stack = {0};
    struct go_thread go = {0};
    find_stacks(scratch, shared, &inner, &stack, &go);
    fit(&stack, shared->shadow_pages - ST_BPF_FIXED_PAGES);
    sample->is_stack_cut = (__u8)stack.is_guess;

    sample->weight = weight_for(stack.high - stack.low, periods);
    int is_deep = sample->weight > 1;
    scratch->credit += is_deep ? FULL_CREDIT / sample->weight : 0;
    if (is_deep && scratch->credit < FULL_CREDIT) {
        return SKIPPED;
    }

    struct st_bpf_part *outer = inner.high ? &sample->parts[1] : &sample->parts[0];
    int is_sent = (!inner.high || send_stack(&inner, ST_BPF_FIXED_PAGES, &sample->parts[0])) &&
                  send_stack(&stack, 0, outer) && send_go_structs(&go, sample);

    /* The first sample of a deep stack may fill the lane. What it has sent helps the next try. */
    if (is_deep && !is_sent && scratch->credit < MOST_CREDIT) {
        return SKIPPED;
    }
    scratch->credit -= is_deep ? FULL_CREDIT : 0;
    return is_sent ? SENT : LANE_FULL;
}

/* The addresses of the record at the lane's end. */
static __always_inline __u8 *body_of(struct st_bpf_lane *lane, const struct scratch *scratch)
{
    return (__u8 *)lane_end(lane, scratch) + sizeof(struct st_bpf_sample);
}

struct record_walk {
    __u64 record;
    __u64 switches;
    __u64 leaves_copy;
};

static long follow_record(__u32 step, void *context)
{
    struct record_walk *walk = context;
    struct scratch *scratch = own_scratch();
    struct st_bpf_lane *lane = own_lane();
    __u64 record[2];
    if (!scratch || !lane || walk->record < ST_BPF_PAGE || walk->record % WORD != 0 ||
        bpf_probe_read_user(record, sizeof record, (void *)walk->record) != 0) {
        return 1;
    }

    struct st_bpf_sample *sample = &scratch->sample;
    __u64 offset = ((__u64)sample->kernel_depth + step + 1) * WORD;
    barrier_var(offset);
    if (offset >= MAX_CHAINS) {
        return 1;
    }
    *(__u64 *)(body_of(lane, scratch) + offset) = record[1];
    sample->user_depth++;

    walk->leaves_copy |= walk->record - sample->parts[0].address >= sample->parts[0].size;
    walk->switches += record[0] <= walk->record;
    walk->record = record[0];
    return walk->switches > MOST_STACK_SWITCHES;
}

/* Follows frame pointers farther than the kernel would. The reader needs none that its copy has. */
__noinline int follow_records(void)
{
    struct st_bpf_state *shared = shared_state();
    struct scratch *scratch = own_scratch();
    struct st_bpf_lane *lane = own_lane();
    if (!shared || !scratch || !lane || scratch->sample.kernel_depth > ST_BPF_MAX_DEPTH) {
        return 0;
    }
    struct st_bpf_sample *sample = &scratch->sample;
    __u64 offset = sample->kernel_depth * WORD % (CHAIN_BYTES + WORD);
    *(__u64 *)(body_of(lane, scratch) + offset) = register_at(scratch, shared->slots.pc);
    sample->user_depth = 1;

    struct record_walk walk = {register_at(scratch, shared->slots.fp), 0, sample->is_stack_cut};
    bpf_loop(ST_BPF_MAX_USER_DEPTH - 1, follow_record, &walk, 0);
    sample->user_depth = walk.leaves_copy ? sample->user_depth : 1;
    sample->is_user_cut = sample->user_depth == ST_BPF_MAX_USER_DEPTH;
    return 0;
}

/* Writes the record itself, after the blocks that it needs. */
static __always_inline void send_sample(void *context, struct scratch *scratch,
                                        struct st_bpf_lane *lane, const struct st_bpf_state *shared,
                                        enum st_bpf_record_kind kind, int has_user)
{
    struct st_bpf_sample *sample = &scratch->sample;
    __u8 *body = body_of(lane, scratch);
    if (kind == ST_BPF_TICK) {
        sample->kernel_depth = (__u16)chain_depth(bpf_get_stack(context, body, CHAIN_BYTES, 0));
    }
    __u64 size = sample->kernel_depth * WORD % (CHAIN_BYTES + WORD);
    if (kind == ST_BPF_WAIT) {
        bpf_probe_read_kernel(body, (__u32)size, scratch->wait_chain);
    }

    if (sample->register_count && shared->slots.fp) {
        follow_records();
    } else if (has_user) {
        long user_size = bpf_get_stack(context, body + size, CHAIN_BYTES, BPF_F_USER_STACK);
        sample->user_depth = (__u16)chain_depth(user_size);
        sample->is_user_cut = sample->user_depth >= shared->chain_limit;
    }

    size += sample->user_depth * WORD;
    barrier_var(size);
    sample->register_count = shared->shadow_pages ? sample->register_count : 0;
    if (size <= MAX_CHAINS) {
        bpf_probe_read_kernel(body + size, sizeof scratch->registers, scratch->registers);
        sample->header.kind = (__u16)kind;
        sample->header.size = (__u16)(sizeof *sample + size + sample->register_count * WORD);
        *(struct st_bpf_sample *)lane_end(lane, scratch) = *sample;
        scratch->head += sample->header.size;
    }
}

/* Completes the scratch's sample, which stands for so many periods, and sends it. */
static __always_inline void capture(void *context, struct scratch *scratch,
                                    const struct st_bpf_state *shared, enum st_bpf_record_kind kind,
                                    __u64 periods)
{
    struct task_struct *task = bpf_get_current_task_btf();
    struct st_bpf_sample *sample = &scratch->sample;
    struct st_bpf_lane *lane = own_lane();
    if (!lane) {
        return;
    }

    int has_user = has_user_space(task);
    sample->weight = 1;
    sample->register_count =
        has_user ? take_registers(task, scratch->registers, sample, &shared->slots) : 0;
    if (sample->register_count && register_at(scratch, shared->slots.pc) == 0) {
        sample->register_count = 0; /* a worker of io_uring, which never leaves the kernel */
        has_user = 0;
    }

    /* If small samples could still get in where large ones cannot, shallow stacks would gain. */
    int outcome = lane_used(lane, scratch) > ST_BPF_LANE_SIZE / 4 * 3 ? LANE_FULL : SENT;
    if (outcome == SENT && sample->register_count && shared->shadow_pages) {
        outcome = send_stacks(periods);
    }
    if (outcome == SENT) {
        send_sample(context, scratch, lane, shared, kind, has_user);
    } else if (outcome == LANE_FULL && kind != ST_BPF_WAKER) {
        lane->lost += periods * sample->weight;
    }
    lane_publish(lane, scratch);
}

/* The scratch, unless a program that this one has interrupted is using it. */
static __always_inline struct scratch *take_scratch(void)
{
    struct scratch *scratch = own_scratch();
    if (!scratch || scratch->is_busy) {
        return 0;
    }
    *(volatile __u64 *)&scratch->is_busy = 1;
    asm volatile("" ::: "memory");
    return scratch;
}

static __always_inline void release_scratch(struct scratch *scratch)
{
    asm volatile("" ::: "memory");
    *(volatile __u64 *)&scratch->is_busy = 0;
}

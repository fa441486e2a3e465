#include "tools/profile/lane.h"

static_assert(ST_BPF_PARTS == 1 + ST_OTHER_COPIES, "a sample has room for each part");

static const void *oldest_record(const struct st_lane_reader *lane)
{
    return lane->ring->bytes + lane->tail % ST_BPF_LANE_SIZE;
}

uint64_t st_lane_backlog(const struct st_lane_reader *lane)
{
    return __atomic_load_n(&lane->ring->head, __ATOMIC_RELAXED) - lane->tail;
}

/* Whether a word is near is a toss-up, so it takes no branch. */
static void apply(uint8_t *mirror, const struct st_bpf_block *block)
{
    __u64 *words = (__u64 *)mirror + (size_t)block->number * ST_BPF_BLOCK_WORDS;
    uint64_t cleared = block->cleared;
    uint64_t address = block->address;
    for (uint64_t left = cleared & ~block->sent; left; left &= left - 1) {
        words[__builtin_ctzll(left)] = 0;
    }

    const __u16 *next = block->units;
    for (uint64_t left = block->sent; left; left &= left - 1) {
        int index = __builtin_ctzll(left);
        uint64_t is_near = cleared >> index & 1;
        uint64_t near = address + next[0] * sizeof *words;
        uint64_t far = next[0] | (uint64_t)next[1] << 16 | (uint64_t)next[2] << 32;
        words[index] = far ^ ((far ^ near) & -is_near);
        next += ST_BPF_ADDRESS_UNITS - is_near * (ST_BPF_ADDRESS_UNITS - 1);
    }
}

/* Gives the room that is read back to the writer. */
static void release(struct st_lane_reader *lane)
{
    __atomic_store_n(&lane->ring->tail, lane->tail, __ATOMIC_RELEASE);
}

uint64_t st_lane_peek(struct st_lane_reader *lane)
{
    if (lane->tail == lane->head) {
        lane->head = __atomic_load_n(&lane->ring->head, __ATOMIC_ACQUIRE);
    }
    while (lane->tail != lane->head) {
        const struct st_bpf_header *header = oldest_record(lane);
        if (header->kind != ST_BPF_BLOCK) {
            return ((const struct st_bpf_sample *)header)->time_ns;
        }
        apply(lane->mirror, (const struct st_bpf_block *)header);
        lane->tail += header->size;
    }
    release(lane);
    return UINT64_MAX;
}

struct st_sample st_bpf_sample_of(const struct st_bpf_sample *head, const void *words,
                                  struct st_registers *registers)
{
    static const enum st_sample_kind kinds[] = {
        [ST_BPF_TICK] = ST_SAMPLE_TICK,
        [ST_BPF_WAIT] = ST_SAMPLE_WAIT,
        [ST_BPF_WAKER] = ST_SAMPLE_WAKER,
    };
    struct st_cursor in = st_cursor_over(words, head->register_count * sizeof(uint64_t), false);
    bool has_registers =
        head->register_count && st_registers_read(registers, st_sampled_arch()->status_layout, &in);
    return (struct st_sample){
        .kind = kinds[head->header.kind],
        .weight = head->weight,
        .time_ns = head->time_ns,
        .pid = head->pid,
        .tid = head->tid,
        .woken_tid = head->woken_tid,
        .off_ns = head->off_ns,
        .woken_ns = head->woken_ns,
        .kernel_depth = head->kernel_depth,
        .user_depth = head->user_depth,
        .is_user_cut = head->is_user_cut,
        .is_32_bit = head->is_32_bit,
        .is_stack_cut = head->is_stack_cut,
        .is_newborn = head->is_newborn,
        .registers = has_registers ? registers : NULL,
    };
}

void st_lane_decode(const struct st_lane_reader *lane, struct st_sample *sample,
                    struct st_registers *registers)
{
    const struct st_bpf_sample *head = oldest_record(lane);
    const struct st_bpf_part *parts = head->parts;
    const uint64_t *body = (const uint64_t *)(head + 1);
    *sample = st_bpf_sample_of(head, body + head->kernel_depth + head->user_depth, registers);
    sample->cpu = lane->cpu;
    sample->kernel = body;
    sample->user = body + head->kernel_depth;
    sample->is_kernel_cut = head->kernel_depth >= lane->chain_limit;
    if (sample->registers) {
        sample->stack = lane->mirror + parts[0].offset;
        sample->stack_size = parts[0].size;
    }
    for (size_t i = 0; i < ST_OTHER_COPIES; i++) {
        const struct st_bpf_part *part = &parts[i + 1];
        sample->others[i] =
            (struct st_stack_copy){part->address, part->size, lane->mirror + part->offset};
    }
}

void st_lane_pop(struct st_lane_reader *lane)
{
    lane->tail += ((const struct st_bpf_header *)oldest_record(lane))->size;
    release(lane);
}

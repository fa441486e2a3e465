#include "tools/profile/records.h"

#include <sys/sysmacros.h>

/* The kernel cuts a copy short to fit its record, but refuses to be asked for more than this. */
#define LARGEST_COPY (ST_MAX_RECORD - 8)

void st_records_ask_for_stacks(struct perf_event_attr *attr, uint32_t stack_bytes)
{
    attr->sample_type |= PERF_SAMPLE_CALLCHAIN;
    if (st_sampled_arch()) {
        attr->sample_type |= PERF_SAMPLE_REGS_USER;
        attr->sample_regs_user = 1; /* with any register comes the word that tells 32-bit code */
    }
    if (stack_bytes) {
        attr->sample_type |= PERF_SAMPLE_STACK_USER;
        attr->sample_regs_user = st_sampled_arch()->perf_mask;
        attr->sample_stack_user = (uint32_t)st_min(stack_bytes, LARGEST_COPY);
    }
}

/* Takes the addresses that follow a marker, if the chain begins with that. */
static size_t take_part(const uint64_t **at, const uint64_t *end, uint64_t marker,
                        const uint64_t **part)
{
    bool is_there = *at < end && **at == marker;
    *at += is_there;
    *part = *at;
    while (is_there && *at < end && **at < (uint64_t)PERF_CONTEXT_MAX) {
        ++*at;
    }
    return (size_t)(*at - *part);
}

static void read_user_state(struct st_cursor *in, struct st_sample *sample,
                            struct st_registers *registers)
{
    uint64_t abi = st_read_u64(in);
    sample->is_32_bit = abi == PERF_SAMPLE_REGS_ABI_32;
    if (abi != PERF_SAMPLE_REGS_ABI_64 || st_cursor_left(in) <= sizeof(uint64_t) ||
        !st_registers_read(registers, st_sampled_arch()->perf_layout, in)) {
        return;
    }
    struct st_cursor room = st_read_block(in, st_read_u64(in));
    sample->registers = registers;
    sample->stack = room.at;
    sample->stack_size = st_min(st_read_u64(in), st_cursor_left(&room));
}

static void deliver_sample(struct st_cursor in, const struct st_listener *listener,
                           const struct st_record_state *state)
{
    struct st_sample sample = {.kind = state->kind};
    sample.pid = st_read_u32(&in);
    sample.tid = st_read_u32(&in);
    sample.time_ns = st_read_u64(&in);
    sample.cpu = st_read_u32(&in);
    st_skip(&in, sizeof(uint32_t));

    struct st_cursor chain = st_read_block(&in, st_read_u64(&in) * sizeof(uint64_t));
    const uint64_t *at = (const uint64_t *)chain.at;
    const uint64_t *end = (const uint64_t *)chain.end;
    sample.kernel_depth = take_part(&at, end, PERF_CONTEXT_KERNEL, &sample.kernel);
    sample.user_depth = take_part(&at, end, PERF_CONTEXT_USER, &sample.user);
    sample.is_kernel_cut = sample.kernel_depth >= state->chain_limit;
    sample.is_user_cut = sample.kernel_depth + sample.user_depth >= state->chain_limit;

    struct st_registers registers;
    read_user_state(&in, &sample, &registers);
    listener->sample(listener->context, &sample);
}

static void read_mapping(struct st_cursor *in, struct st_mapping *mapping)
{
    mapping->start = st_read_u64(in);
    mapping->end = mapping->start + st_read_u64(in);
    mapping->file_offset = st_read_u64(in);
    uint32_t major = st_read_u32(in);
    mapping->device = makedev(major, st_read_u32(in));
    mapping->inode = st_read_u64(in);
    st_skip(in, 2 * sizeof(uint64_t)); /* the inode's generation; protection and flags */
    mapping->flags = ST_MAPPING_EXECUTE;
    st_mapping_set_path(mapping, st_read_string(in));
}

/* The thread is that of the record's sample_id. A processor's record has the other one before. */
static void read_switch(const struct perf_event_header *header, struct st_cursor *in,
                        struct st_change *change)
{
    change->kind = !(header->misc & PERF_RECORD_MISC_SWITCH_OUT)        ? ST_CHANGE_RESUME
                   : header->misc & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT ? ST_CHANGE_PREEMPT
                                                                        : ST_CHANGE_BLOCK;
    st_skip(in, header->type == PERF_RECORD_SWITCH_CPU_WIDE ? 2 * sizeof(uint32_t) : 0);
    change->pid = st_read_u32(in);
    change->tid = st_read_u32(in);
}

void st_record_deliver(const struct perf_event_header *header, uint64_t time_ns,
                       const struct st_listener *listener, struct st_record_state *state)
{
    struct st_cursor in =
        st_cursor_over(header + 1, header->size - sizeof *header, BYTE_ORDER == BIG_ENDIAN);
    struct st_change change = {.time_ns = time_ns};
    switch (header->type) {
    case PERF_RECORD_SAMPLE:
        state->samples++;
        deliver_sample(in, listener, state);
        return;
    case PERF_RECORD_MMAP2:
        change.kind = ST_CHANGE_MAP;
        change.pid = st_read_u32(&in);
        change.tid = st_read_u32(&in);
        read_mapping(&in, &change.mapping);
        break;
    case PERF_RECORD_COMM:
        change.kind = header->misc & PERF_RECORD_MISC_COMM_EXEC ? ST_CHANGE_EXEC : ST_CHANGE_NAME;
        change.pid = st_read_u32(&in);
        change.tid = st_read_u32(&in);
        change.name = st_read_string(&in);
        break;
    case PERF_RECORD_FORK:
    case PERF_RECORD_EXIT:
        change.kind = header->type == PERF_RECORD_FORK ? ST_CHANGE_FORK : ST_CHANGE_EXIT;
        state->forks += change.kind == ST_CHANGE_FORK;
        change.pid = st_read_u32(&in);
        change.parent_pid = st_read_u32(&in);
        change.tid = st_read_u32(&in);
        change.parent_tid = st_read_u32(&in);
        break;
    case PERF_RECORD_SWITCH:
    case PERF_RECORD_SWITCH_CPU_WIDE:
        read_switch(header, &in, &change);
        break;
    case PERF_RECORD_LOST:
        change.kind = ST_CHANGE_LOST;
        st_skip(&in, sizeof(uint64_t)); /* the event's id */
        state->lost += st_read_u64(&in);
        break;
    default:
        return;
    }
    if (!in.failed) {
        listener->change(listener->context, &change);
    }
}

#include "tools/profile/records.h"

#include <sys/sysmacros.h>

#include "formats/elf/notes.h"

/* The kernel cuts a copy short to fit its record, but refuses to be asked for more than this. */
#define LARGEST_COPY (ST_MAX_RECORD - 8)

/* With it, no number of samples that fits in memory adds up past 64 bits. */
#define LARGEST_WEIGHT UINT32_MAX

/* These are newer than some systems' headers. */
#define MISC_MMAP_BUILD_ID (1U << 14)
#define BRANCH_COUNTERS (1U << 19)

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

struct st_sample_layout st_sample_layout_of(const struct perf_event_attr *attr,
                                            const struct st_arch *arch)
{
    return (struct st_sample_layout){
        .type = attr->sample_type,
        .read_format = attr->read_format,
        .branch_type = attr->branch_sample_type,
        .register_mask = attr->sample_regs_user,
        .period = attr->freq ? 1 : attr->sample_period,
        .arch = arch,
    };
}

/* The word of a part that the layout may have, or 0. */
static uint64_t read_part(struct st_cursor *in, uint64_t parts, uint64_t part)
{
    return parts & part ? st_read_u64(in) : 0;
}

static struct st_cursor read_words(struct st_cursor *in, uint64_t count)
{
    return st_read_block(in, st_min(count, ST_MAX_RECORD) * sizeof(uint64_t));
}

static void skip_counters(struct st_cursor *in, uint64_t format)
{
    uint64_t count = format & PERF_FORMAT_GROUP ? st_min(st_read_u64(in), ST_MAX_RECORD) : 1;
    read_part(in, format, PERF_FORMAT_TOTAL_TIME_ENABLED);
    read_part(in, format, PERF_FORMAT_TOTAL_TIME_RUNNING);
    read_words(in, count * (1U + !!(format & PERF_FORMAT_ID) + !!(format & ST_FORMAT_LOST)));
}

static void skip_branches(struct st_cursor *in, uint64_t type)
{
    uint64_t count = st_min(st_read_u64(in), ST_MAX_RECORD);
    read_part(in, type, PERF_SAMPLE_BRANCH_HW_INDEX);
    read_words(in, count * (3U + !!(type & BRANCH_COUNTERS)));
}

/* A recording may have more registers than the machine's layout, which then has its own picked. */
static bool read_registers(struct st_cursor in, const struct st_sample_layout *layout,
                           struct st_registers *registers)
{
    const struct st_arch *arch = layout->arch;
    if (!arch || (arch->perf_mask & ~layout->register_mask)) {
        return false;
    }

    uint64_t picked[64];
    if (layout->register_mask != arch->perf_mask) {
        size_t count = 0;
        for (uint64_t mask = layout->register_mask; mask; mask &= mask - 1) {
            picked[count] = st_read_u64(&in);
            count += (mask & -mask & arch->perf_mask) != 0;
        }
        in = st_cursor_over(picked, count * sizeof *picked, BYTE_ORDER == BIG_ENDIAN);
    }
    return st_registers_read(registers, arch->perf_layout, &in);
}

static void read_user_state(struct st_cursor *in, const struct st_sample_layout *layout,
                            struct st_sample *sample, struct st_registers *registers)
{
    uint64_t abi = read_part(in, layout->type, PERF_SAMPLE_REGS_USER);
    struct st_cursor words =
        read_words(in, abi ? (unsigned)__builtin_popcountll(layout->register_mask) : 0);
    sample->is_32_bit = abi == PERF_SAMPLE_REGS_ABI_32;
    if (!abi || in->failed || !read_registers(words, layout, registers)) {
        return;
    }

    /* perf asks for no chain of the user's when it asks for a copy. */
    if (sample->user_depth == 0) {
        sample->user = &registers->pc;
        sample->user_depth = 1;
    }
    if (!sample->is_32_bit && (layout->type & PERF_SAMPLE_STACK_USER)) {
        struct st_cursor room = st_read_block(in, st_read_u64(in));
        sample->registers = registers;
        sample->stack = room.at;
        sample->stack_size = st_min(st_read_u64(in), st_cursor_left(&room));
    }
}

static void read_chain(struct st_cursor *in, uint32_t limit, struct st_sample *sample)
{
    struct st_cursor chain = read_words(in, st_read_u64(in));
    const uint64_t *at = (const uint64_t *)chain.at;
    const uint64_t *end = (const uint64_t *)chain.end;
    sample->kernel_depth = take_part(&at, end, PERF_CONTEXT_KERNEL, &sample->kernel);
    sample->user_depth = take_part(&at, end, PERF_CONTEXT_USER, &sample->user);
    sample->is_kernel_cut = sample->kernel_depth >= limit;
    sample->is_user_cut = sample->kernel_depth + sample->user_depth >= limit;
}

/* Returns the sampled pc, or 0. */
static uint64_t read_head(struct st_cursor *in, const struct st_sample_layout *layout,
                          struct st_sample *sample)
{
    uint64_t type = layout->type;
    read_part(in, type, PERF_SAMPLE_IDENTIFIER);
    uint64_t pc = read_part(in, type, PERF_SAMPLE_IP);
    if (type & PERF_SAMPLE_TID) {
        sample->pid = st_read_u32(in);
        sample->tid = st_read_u32(in);
    }
    sample->time_ns = read_part(in, type, PERF_SAMPLE_TIME);
    read_part(in, type, PERF_SAMPLE_ADDR);
    read_part(in, type, PERF_SAMPLE_ID);
    read_part(in, type, PERF_SAMPLE_STREAM_ID);
    if (type & PERF_SAMPLE_CPU) {
        sample->cpu = st_read_u32(in);
        st_skip(in, sizeof(uint32_t));
    }

    uint64_t period = type & PERF_SAMPLE_PERIOD ? st_read_u64(in) : layout->period;
    sample->weight = layout->weighs_periods ? st_min(period, LARGEST_WEIGHT) : 1;
    if (type & PERF_SAMPLE_READ) {
        skip_counters(in, layout->read_format);
    }
    return pc;
}

static void deliver_sample(const struct perf_event_header *header, struct st_cursor in,
                           const struct st_listener *listener, const struct st_record_state *state)
{
    const struct st_sample_layout *layout = &state->layout;
    struct st_sample sample = {.kind = state->kind};
    uint64_t pc = read_head(&in, layout, &sample);
    if (layout->type & PERF_SAMPLE_CALLCHAIN) {
        read_chain(&in, state->chain_limit, &sample);
    }
    if (layout->type & PERF_SAMPLE_RAW) {
        st_skip(&in, st_read_u32(&in));
    }
    if (layout->type & PERF_SAMPLE_BRANCH_STACK) {
        skip_branches(&in, layout->branch_type);
    }

    unsigned mode = header->misc & PERF_RECORD_MISC_CPUMODE_MASK;
    if (pc && mode == PERF_RECORD_MISC_KERNEL && sample.kernel_depth == 0) {
        sample.kernel = &pc;
        sample.kernel_depth = 1;
    } else if (pc && mode == PERF_RECORD_MISC_USER && sample.user_depth == 0) {
        sample.user = &pc;
        sample.user_depth = 1;
    }

    struct st_registers registers;
    read_user_state(&in, layout, &sample, &registers);
    listener->sample(listener->context, &sample);
}

static void read_file_identity(const struct perf_event_header *header, struct st_cursor *in,
                               struct st_mapping *mapping)
{
    struct st_cursor identity = read_words(in, 3);
    if (header->misc & MISC_MMAP_BUILD_ID) {
        struct st_cursor id = st_read_block(&identity, st_read_u32(&identity) & 0xff);
        st_build_id_set(&mapping->build_id, id.at, st_cursor_left(&id));
    } else {
        uint32_t major = st_read_u32(&identity);
        mapping->device = makedev(major, st_read_u32(&identity));
        mapping->inode = st_read_u64(&identity);
    }
    st_skip(in, sizeof(uint64_t)); /* protection and flags */
}

static void read_mapping(const struct perf_event_header *header, struct st_cursor *in,
                         struct st_mapping *mapping)
{
    mapping->start = st_read_u64(in);
    mapping->end = mapping->start + st_read_u64(in);
    mapping->file_offset = st_read_u64(in);
    if (header->type == PERF_RECORD_MMAP2) {
        read_file_identity(header, in, mapping);
    }
    mapping->flags = ST_MAPPING_EXECUTE;
    st_mapping_set_path(mapping, st_read_string(in));
    if (mapping->end <= mapping->start || (header->misc & PERF_RECORD_MISC_MMAP_DATA)) {
        st_cursor_fail(in);
    }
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
        deliver_sample(header, in, listener, state);
        return;
    case PERF_RECORD_MMAP:
    case PERF_RECORD_MMAP2:
        change.kind = ST_CHANGE_MAP;
        change.pid = st_read_u32(&in);
        change.tid = st_read_u32(&in);
        read_mapping(header, &in, &change.mapping);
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

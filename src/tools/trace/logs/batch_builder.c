#include "tools/trace/logs/batch_builder.h"

#include "arch/riscv/decode.h"
#include "tools/trace/logs/other_build.h"

#define BATCH_SIZE 8192

static void close_block(struct st_batch_builder *builder)
{
    if (builder->length == 0) {
        return;
    }
    struct st_code *code = &builder->source->code;
    struct st_batch_store *store = &builder->store;
    uint32_t *recent = &builder->recent[builder->pc / 2 % ST_COUNT(builder->recent)];
    if (*recent >= code->blocks.count ||
        !st_block_is(code, *recent, builder->pc, builder->bits, builder->length)) {
        *recent = st_must_add_block(code, builder->pc, builder->bits, builder->length);
    }
    uint32_t block = *recent;
    st_vec_add(&store->blocks, block);
    for (; builder->first_access < store->accesses.count; builder->first_access++) {
        store->accesses.items[builder->first_access].step += code->blocks.items[block].first_step;
    }
    builder->count += builder->length;
    builder->length = 0;
}

/* Takes the instruction at `event` and those that go on from it. Returns the event after them. */
static const struct st_log_event *extend_block(struct st_batch_builder *builder,
                                               const struct st_log_event *event,
                                               const struct st_log_event *end)
{
    unsigned xlen = builder->source->facts.xlen;
    uint32_t length = builder->length;
    uint64_t pc = builder->next_pc;
    uint32_t hart = builder->hart;
    uint32_t bits;
    do {
        bits = event->number;
        builder->bits[length++] = bits;
        pc += st_rv_size(bits);
        event++;
    } while (event < end && event->kind == ST_LOG_RAN && event->value == pc &&
             event->hart == hart && !st_rv_may_leave(bits, xlen) &&
             length < ST_LONGEST_BUILT_BLOCK);
    builder->length = length;
    builder->next_pc = pc;
    return event;
}

/* Makes the open block the one that this instruction belongs in. False if the batch ends first. */
static bool prepare_block(struct st_batch_builder *builder, const struct st_log_event *event)
{
    const struct st_trace_facts *facts = &builder->source->facts;
    uint64_t pc = st_rv_wrap(event->value, facts->xlen);
    if (builder->length > 0 && event->hart == builder->hart) {
        if (pc == builder->next_pc && builder->length < ST_LONGEST_BUILT_BLOCK &&
            !st_rv_may_leave(builder->bits[builder->length - 1], facts->xlen)) {
            return true;
        }
        if (facts->has_unknown_bits && !facts->has_gaps) {
            uint32_t bits = builder->bits[builder->length - 1];
            st_log_check_step(builder->source, builder->next_pc - st_rv_size(bits), bits, pc);
        }
    }

    close_block(builder);
    if (builder->count >= BATCH_SIZE || (builder->count > 0 && event->hart != builder->hart)) {
        return false;
    }
    builder->hart = event->hart;
    builder->pc = builder->next_pc = pc;
    return true;
}

static void add_access(struct st_batch_builder *builder, const struct st_log_event *event)
{
    unsigned xlen = builder->source->facts.xlen;
    bool is_store = event->kind == ST_LOG_STORE;
    unsigned size =
        event->number ?: st_rv_access_size(builder->bits[builder->length - 1], xlen, is_store);
    struct st_access access = {
        .address = st_rv_wrap(event->value, xlen),
        .value = st_low_bytes(event[1].value, size),
        .position = builder->count + builder->length - 1,
        .step = builder->length - 1,
        .size = (uint8_t)size,
        .op = is_store ? ST_STORE : ST_LOAD,
        .has_value = event[1].flags & ST_LOG_IS_KNOWN,
        .is_device = event->flags & ST_LOG_IS_DEVICE,
    };
    st_vec_add(&builder->store.accesses, access);
}

static void time_until(struct st_batch_builder *builder, size_t count)
{
    while (builder->store.timings.count < count) {
        st_vec_add(&builder->store.timings, builder->timing);
    }
}

/* The halves are copied one by one: a load of both would wait for the last store to either. */
ST_INLINE void add_timing(struct st_batch_builder *builder, const struct st_log_event *event)
{
    size_t count = builder->count + builder->length;
    uint64_t cycle = event->kind == ST_LOG_CYCLE ? event->value : builder->timing.cycle;
    uint64_t time = event->kind == ST_LOG_TIME ? event->value : builder->timing.time;
    if (ST_UNLIKELY(builder->store.timings.count + 1 < count)) {
        time_until(builder, count - 1);
    }
    st_must(st_vec_reserve(&builder->store.timings, 1));
    builder->store.timings.count = count;
    builder->store.timings.items[count - 1].cycle = builder->timing.cycle = cycle;
    builder->store.timings.items[count - 1].time = builder->timing.time = time;
}

static void add_effect(struct st_batch_builder *builder, const struct st_log_event *event)
{
    if (event->kind == ST_LOG_WRITE) {
        bool has_xlen = event->number < ST_FIRST_FLOAT || st_is_csr(event->number);
        uint64_t value = st_rv_wrap(event->value, has_xlen ? builder->source->facts.xlen : 64);
        struct st_write write = {value, builder->count + builder->length - 1, event->number};
        st_vec_add(&builder->store.writes, write);
    } else if (event->kind == ST_LOG_LOAD || event->kind == ST_LOG_STORE) {
        add_access(builder, event);
    } else if (event->kind == ST_LOG_CYCLE || event->kind == ST_LOG_TIME) {
        add_timing(builder, event);
    }
}

/* Returns how many events it took. The batch ends either way. */
static size_t add_trap(struct st_batch_builder *builder, const struct st_log_event *event)
{
    close_block(builder);
    if (builder->count > 0 && event->hart != builder->hart) {
        return 0;
    }
    unsigned xlen = builder->source->facts.xlen;
    builder->hart = event->hart;
    builder->has_trap = true;
    builder->trap = (struct st_trap){
        .epc = st_rv_wrap(event->value, xlen),
        .cause = event[1].value,
        .tval = st_rv_wrap(event[2].value, xlen),
        .is_interrupt = event->flags & ST_LOG_IS_INTERRUPT,
        .may_be_exception = event->flags & ST_LOG_MAY_BE_EXCEPTION,
        .has_cause = event[1].flags & ST_LOG_IS_KNOWN,
        .has_tval = event[2].flags & ST_LOG_IS_KNOWN,
    };
    return 3;
}

bool st_batch_builder_take(struct st_batch_builder *builder, struct st_log_events *events,
                           size_t end)
{
    if (events->at >= end) {
        return false;
    }
    const struct st_log_event *event = events->list.items + events->at;
    const struct st_log_event *stop = events->list.items + end;
    bool is_whole = false;
    while (event < stop && !is_whole) {
        if (event->kind == ST_LOG_RAN) {
            is_whole = !prepare_block(builder, event);
            event = is_whole ? event : extend_block(builder, event, stop);
        } else if (event->kind == ST_LOG_TRAP) {
            event += add_trap(builder, event);
            is_whole = true;
        } else {
            if (builder->length > 0) {
                add_effect(builder, event);
            }
            event++;
        }
    }
    events->at = (size_t)(event - events->list.items);
    return is_whole;
}

void st_batch_builder_yield(struct st_batch_builder *builder, struct st_batch *batch)
{
    close_block(builder);
    if (builder->store.timings.count > 0) {
        time_until(builder, builder->count);
    }
    batch->count = builder->count;
    batch->hart = builder->hart;
    batch->trap = builder->has_trap ? &builder->trap : NULL;
    st_batch_store_lend(&builder->store, batch);
}

void st_batch_builder_restart(struct st_batch_builder *builder)
{
    st_batch_store_clear(&builder->store);
    builder->count = 0;
    builder->first_access = 0;
    builder->has_trap = false;
}

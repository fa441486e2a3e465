#include "tools/trace/logs/batch_builder.h"

#include "arch/riscv/decode.h"
#include "tools/trace/logs/other_build.h"

#define BATCH_SIZE 8192

static void close_block(struct st_joiner *joiner)
{
    if (joiner->length == 0) {
        return;
    }
    struct st_code *code = &joiner->source->code;
    struct st_batch_store *store = &joiner->store;
    uint32_t *recent = &joiner->recent[joiner->pc / 2 % ST_COUNT(joiner->recent)];
    if (*recent >= code->blocks.count ||
        !st_block_is(code, *recent, joiner->pc, joiner->bits, joiner->length)) {
        *recent = st_must_add_block(code, joiner->pc, joiner->bits, joiner->length);
    }
    uint32_t block = *recent;
    st_vec_add(&store->blocks, block);
    for (; joiner->first_access < store->accesses.count; joiner->first_access++) {
        store->accesses.items[joiner->first_access].step += code->blocks.items[block].first_step;
    }
    joiner->count += joiner->length;
    joiner->length = 0;
}

/* Takes the instruction at `event` and those that go on from it. Returns the event after them. */
static const struct st_log_event *extend_block(struct st_joiner *joiner,
                                               const struct st_log_event *event,
                                               const struct st_log_event *end)
{
    unsigned xlen = joiner->source->facts.xlen;
    uint32_t length = joiner->length;
    uint64_t pc = joiner->next_pc;
    uint32_t hart = joiner->hart;
    uint32_t bits;
    do {
        bits = event->number;
        joiner->bits[length++] = bits;
        pc += st_rv_size(bits);
        event++;
    } while (event < end && event->kind == ST_LOG_RAN && event->value == pc &&
             event->hart == hart && !st_rv_may_leave(bits, xlen) &&
             length < ST_LONGEST_JOINED_BLOCK);
    joiner->length = length;
    joiner->next_pc = pc;
    return event;
}

/* Makes the open block the one that this instruction belongs in. False if the batch ends first. */
static bool prepare_block(struct st_joiner *joiner, const struct st_log_event *event)
{
    const struct st_trace_facts *facts = &joiner->source->facts;
    uint64_t pc = st_rv_wrap(event->value, facts->xlen);
    if (joiner->length > 0 && event->hart == joiner->hart) {
        if (pc == joiner->next_pc && joiner->length < ST_LONGEST_JOINED_BLOCK &&
            !st_rv_may_leave(joiner->bits[joiner->length - 1], facts->xlen)) {
            return true;
        }
        if (facts->has_unknown_bits && !facts->has_gaps) {
            uint32_t bits = joiner->bits[joiner->length - 1];
            st_log_check_step(joiner->source, joiner->next_pc - st_rv_size(bits), bits, pc);
        }
    }

    close_block(joiner);
    if (joiner->count >= BATCH_SIZE || (joiner->count > 0 && event->hart != joiner->hart)) {
        return false;
    }
    joiner->hart = event->hart;
    joiner->pc = joiner->next_pc = pc;
    return true;
}

static void add_access(struct st_joiner *joiner, const struct st_log_event *event)
{
    unsigned xlen = joiner->source->facts.xlen;
    bool is_store = event->kind == ST_LOG_STORE;
    unsigned size =
        event->number ?: st_rv_access_size(joiner->bits[joiner->length - 1], xlen, is_store);
    struct st_access access = {
        .address = st_rv_wrap(event->value, xlen),
        .value = st_low_bytes(event[1].value, size),
        .position = joiner->count + joiner->length - 1,
        .step = joiner->length - 1,
        .size = (uint8_t)size,
        .op = is_store ? ST_STORE : ST_LOAD,
        .has_value = event[1].flags & ST_LOG_IS_KNOWN,
        .is_device = event->flags & ST_LOG_IS_DEVICE,
    };
    st_vec_add(&joiner->store.accesses, access);
}

static void add_effect(struct st_joiner *joiner, const struct st_log_event *event)
{
    if (event->kind == ST_LOG_WRITE) {
        bool has_xlen = event->number < ST_FIRST_FLOAT || st_is_csr(event->number);
        uint64_t value = st_rv_wrap(event->value, has_xlen ? joiner->source->facts.xlen : 64);
        struct st_write write = {value, joiner->count + joiner->length - 1, event->number};
        st_vec_add(&joiner->store.writes, write);
    } else if (event->kind == ST_LOG_LOAD || event->kind == ST_LOG_STORE) {
        add_access(joiner, event);
    }
}

/* Returns how many events it took. The batch ends either way. */
static size_t add_trap(struct st_joiner *joiner, const struct st_log_event *event)
{
    close_block(joiner);
    if (joiner->count > 0 && event->hart != joiner->hart) {
        return 0;
    }
    unsigned xlen = joiner->source->facts.xlen;
    joiner->hart = event->hart;
    joiner->has_trap = true;
    joiner->trap = (struct st_trap){
        .epc = st_rv_wrap(event->value, xlen),
        .cause = event[1].value,
        .tval = st_rv_wrap(event[2].value, xlen),
        .is_interrupt = event->flags & ST_LOG_IS_INTERRUPT,
        .has_cause = event[1].flags & ST_LOG_IS_KNOWN,
        .has_tval = event[2].flags & ST_LOG_IS_KNOWN,
    };
    return 3;
}

bool st_joiner_take(struct st_joiner *joiner, struct st_log_events *events, size_t end)
{
    if (events->at >= end) {
        return false;
    }
    const struct st_log_event *event = events->list.items + events->at;
    const struct st_log_event *stop = events->list.items + end;
    bool is_whole = false;
    while (event < stop && !is_whole) {
        if (event->kind == ST_LOG_RAN) {
            is_whole = !prepare_block(joiner, event);
            event = is_whole ? event : extend_block(joiner, event, stop);
        } else if (event->kind == ST_LOG_TRAP) {
            event += add_trap(joiner, event);
            is_whole = true;
        } else {
            if (joiner->length > 0) {
                add_effect(joiner, event);
            }
            event++;
        }
    }
    events->at = (size_t)(event - events->list.items);
    return is_whole;
}

void st_joiner_yield(struct st_joiner *joiner, struct st_batch *batch)
{
    close_block(joiner);
    batch->count = joiner->count;
    batch->hart = joiner->hart;
    batch->trap = joiner->has_trap ? &joiner->trap : NULL;
    st_batch_store_lend(&joiner->store, batch);
}

void st_joiner_restart(struct st_joiner *joiner)
{
    st_batch_store_clear(&joiner->store);
    joiner->count = 0;
    joiner->first_access = 0;
    joiner->has_trap = false;
}

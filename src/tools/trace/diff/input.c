#include "tools/trace/diff/input.h"

#include <inttypes.h>

#include "base/must.h"
#include "tools/trace/diff/state.h"
#include "tools/trace/ring.h"

/* A copy of a batch, kept until all of it has been taken. Its arrays follow it. */
struct st_held_batch {
    struct st_batch batch;
    struct st_trap trap;
    struct st_held_batch *later;
};

static const void *append(uint8_t **at, const void *items, size_t size)
{
    const void *start = size ? memcpy(*at, items, size) : *at;
    *at += size;
    return start;
}

static struct st_held_batch *hold(const struct st_batch *batch)
{
    size_t accesses_size = batch->access_count * sizeof *batch->accesses;
    size_t writes_size = batch->write_count * sizeof *batch->writes;
    size_t timings_size = batch->timings ? batch->count * sizeof *batch->timings : 0;
    size_t blocks_size = batch->block_count * sizeof *batch->blocks;
    struct st_held_batch *held =
        st_must(malloc(sizeof *held + accesses_size + writes_size + timings_size + blocks_size));

    uint8_t *at = (uint8_t *)(held + 1);
    *held = (struct st_held_batch){.batch = *batch};
    held->batch.accesses = append(&at, batch->accesses, accesses_size);
    held->batch.writes = append(&at, batch->writes, writes_size);
    held->batch.timings = timings_size ? append(&at, batch->timings, timings_size) : NULL;
    held->batch.blocks = append(&at, batch->blocks, blocks_size);
    if (batch->trap) {
        held->trap = *batch->trap;
        held->batch.trap = &held->trap;
    }
    return held;
}

static void drop_writes(struct st_batch *batch, unsigned fields)
{
    struct st_write *writes = (struct st_write *)batch->writes;
    size_t kept = 0;
    unsigned field = 0;
    for (size_t i = 0; i < batch->write_count; i++) {
        if (writes[i].reg != ST_HIGHER_BITS) {
            field = writes[i].reg == ST_PRIVILEGE ? ST_FIELD_PRIVILEGE
                                                  : st_field_of_register(writes[i].reg);
        }
        writes[kept] = writes[i];
        kept += !(field & fields);
    }
    batch->write_count = kept;
}

static void drop_fields(struct st_held_batch *held, unsigned fields)
{
    struct st_batch *batch = &held->batch;
    drop_writes(batch, fields);

    struct st_access *accesses = (struct st_access *)batch->accesses;
    batch->access_count = fields & ST_FIELD_ACCESSES ? 0 : batch->access_count;
    for (size_t i = 0; i < batch->access_count; i++) {
        accesses[i].has_value &= !(fields & st_field_of_values(accesses[i].op));
    }

    held->trap.has_cause &= !(fields & ST_FIELD_TRAP_CAUSES);
    held->trap.has_tval &= !(fields & ST_FIELD_TRAP_VALUES);
}

/* There is room for all of the batch. */
static void unfold(struct st_diff_input *input, const struct st_held_batch *held)
{
    const struct st_batch *batch = &held->batch;
    const struct st_write *write = batch->writes;
    const struct st_write *writes_end = write + batch->write_count;
    const struct st_access *access = batch->accesses;
    const struct st_access *accesses_end = access + batch->access_count;

    uint32_t position = 0;
    for (size_t i = 0; i < batch->block_count; i++) {
        const struct st_step *last = st_block_last(batch->code, batch->blocks[i]);
        for (const struct st_step *step = st_block_first(batch->code, batch->blocks[i]);
             step <= last; step++, position++) {
            struct st_diff_step *to = &input->ahead.items[input->ahead.count++];
            *to = (struct st_diff_step){
                .index = batch->first_index + position,
                .pc = step->pc,
                .bits = step->bits,
                .block = step->block,
                .writes = write,
                .accesses = access,
                .batch = held,
            };
            for (; write < writes_end && write->position <= position; write++) {
                to->write_count++;
            }
            for (; access < accesses_end && access->position <= position; access++) {
                to->access_count++;
            }
        }
    }
    if (batch->count) {
        st_vec_last(&input->ahead)->is_unfinished = batch->is_unfinished;
    }
    struct st_diff_step *last = input->ahead.count ? st_vec_last(&input->ahead) : NULL;
    if (last && !last->second_trap) {
        *(last->trap ? &last->second_trap : &last->trap) = batch->trap;
    }
}

/* A bare program ends by a store, and QEMU quits before it has told its plugin of that. */
static void end(struct st_diff_input *input)
{
    const struct st_trace_facts *facts = st_trace_facts(input->reader);
    bool is_from_plugin = facts->verdict || strcmp(facts->format, "qemu") == 0;
    input->has_ended = true;
    if (input->ahead.count && is_from_plugin && !facts->has_writes) {
        st_vec_last(&input->ahead)->is_unfinished = true;
    }
}

/* A fault in a handler's first fetch repeats for good, and a log may tell of each. */
static bool repeats_a_trap(const struct st_diff_input *input, const struct st_batch *batch)
{
    return batch->count == 0 && input->newest && input->newest->batch.count == 0;
}

static void read_batch(struct st_diff_input *input)
{
    struct st_batch batch;
    enum st_trace_status status = st_trace_next(input->reader, &batch, &input->err);
    if (status != ST_TRACE_BATCH) {
        input->has_failed = status == ST_TRACE_FAILED;
        end(input);
        return;
    }
    if (repeats_a_trap(input, &batch)) {
        return;
    }
    st_must(st_vec_reserve(&input->ahead, batch.count));
    struct st_held_batch *held = hold(&batch);
    if (input->ignored_fields) {
        drop_fields(held, input->ignored_fields);
    }
    *(input->newest ? &input->newest->later : &input->oldest) = held;
    input->newest = held;
    unfold(input, held);
}

void st_diff_input_fill(struct st_diff_input *input, size_t count)
{
    if (input->next && !input->has_ended) {
        st_vec_drop_front(&input->ahead, input->next);
        input->next = 0;
    }
    while (!input->has_ended && input->ahead.count < count) {
        read_batch(input);
    }
}

void st_diff_input_release(struct st_diff_input *input)
{
    while (input->oldest != input->last.batch) {
        struct st_held_batch *held = input->oldest;
        if (input->ring) {
            st_ring_add(input->ring, &held->batch);
        }
        input->oldest = held->later;
        free(held);
    }
}

bool st_diff_input_fail_start(const struct st_diff_input *input, uint64_t start_pc,
                              struct st_error *err)
{
    const char *name = st_trace_facts(input->reader)->name;
    if (input->taken) {
        return st_fail(err, "%s: it never reaches %#" PRIx64, name, start_pc);
    }
    return st_fail(err, "%s: it has no instruction of the hart that is compared; see --hart", name);
}

void st_diff_input_finish_ring(struct st_diff_input *input)
{
    assert(input->taken > 0);
    const struct st_batch *batch = &input->last.batch->batch;
    st_ring_add_part(input->ring, batch, (uint32_t)(input->last.index - batch->first_index + 1));
}

void st_diff_input_free(struct st_diff_input *input)
{
    while (input->oldest) {
        struct st_held_batch *held = input->oldest;
        input->oldest = held->later;
        free(held);
    }
    st_vec_free(&input->ahead);
}

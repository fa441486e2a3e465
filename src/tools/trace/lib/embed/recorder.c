#include "tools/trace/lib/embed/recorder.h"

#include "arch/riscv/decode.h"

/* Whether the slots from `first` on hold the whole of a block that ends in a jump. */
static bool repeats(const struct st_code *code, uint32_t block, const struct st_slots *slots,
                    size_t first)
{
    if (block >= code->blocks.count || code->blocks.items[block].count > slots->count - first) {
        return false;
    }
    const struct st_step *steps = st_block_first(code, block);
    uint64_t differences = 0;
    for (size_t i = 0; i < code->blocks.items[block].count; i++) {
        differences |= steps[i].pc ^ st_slot_pc(slots, first + i);
        differences |= steps[i].bits ^ st_slot_bits(slots, first + i);
    }
    return differences == 0;
}

/* The block that begins at slot `first`. ST_NO_BLOCK when memory is out. */
static uint32_t find_block(struct st_trace_recorder *recorder, const struct st_slots *slots,
                           size_t first)
{
    uint64_t pc = st_slot_pc(slots, first);
    uint32_t *recent = &recorder->recent[pc / 2 % ST_COUNT(recorder->recent)];
    if (repeats(&recorder->code, *recent - 1, slots, first)) {
        return *recent - 1;
    }

    uint32_t bits[SYMTRAIL_TRACE_SLOTS];
    uint32_t count = 0;
    uint64_t next_pc = pc;
    bool has_ended = false;
    while (!has_ended && first + count < slots->count &&
           st_slot_pc(slots, first + count) == next_pc) {
        bits[count] = st_slot_bits(slots, first + count);
        has_ended = st_rv_may_leave(bits[count], recorder->xlen);
        next_pc += st_rv_size(bits[count++]);
    }
    uint32_t block = st_code_block(&recorder->code, pc, bits, count);
    *recent = has_ended ? block + 1 : *recent;
    return block;
}

static void keep_later_details(struct st_trace_recorder *recorder, const struct st_batch *written)
{
    st_vec_drop_front(&recorder->accesses, written->access_count);
    ST_VEC_EACH (access, &recorder->accesses) {
        access->position -= written->count;
    }
    st_vec_drop_front(&recorder->writes, written->write_count);
    ST_VEC_EACH (write, &recorder->writes) {
        write->position -= written->count;
    }
}

bool st_recorder_add(struct st_trace_recorder *recorder, const struct st_slots *slots,
                     const struct st_trap *trap)
{
    uint32_t blocks[SYMTRAIL_TRACE_SLOTS];
    struct st_batch batch = {
        .code = &recorder->code,
        .count = (uint32_t)slots->count,
        .hart = slots->hart,
        .blocks = blocks,
        .accesses = recorder->accesses.items,
        .access_count = recorder->accesses.count,
        .writes = recorder->writes.items,
        .write_count = recorder->writes.count,
        .timings = slots->timings,
        .trap = trap,
    };
    while (batch.access_count && batch.accesses[batch.access_count - 1].position >= batch.count) {
        batch.access_count--;
    }
    while (batch.write_count && batch.writes[batch.write_count - 1].position >= batch.count) {
        batch.write_count--;
    }

    for (size_t first = 0; first < slots->count && !recorder->has_failed;) {
        uint32_t block = blocks[batch.block_count++] = find_block(recorder, slots, first);
        recorder->has_failed = block == ST_NO_BLOCK;
        first += recorder->has_failed ? 0 : recorder->code.blocks.items[block].count;
    }
    bool ok = !recorder->has_failed && st_trace_writer_add(recorder->writer, &batch);
    keep_later_details(recorder, &batch);
    return ok;
}

bool st_recorder_close(struct st_trace_recorder *recorder, struct st_error *err)
{
    bool ok = !recorder->writer || st_trace_writer_close(recorder->writer, err);
    st_vec_free(&recorder->accesses);
    st_vec_free(&recorder->writes);
    st_code_free(&recorder->code);
    return ok && (!recorder->has_failed || st_fail_memory(err));
}

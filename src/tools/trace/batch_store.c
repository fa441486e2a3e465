#include "tools/trace/batch_store.h"

void st_batch_store_clear(struct st_batch_store *store)
{
    store->blocks.count = store->accesses.count = store->writes.count = store->timings.count = 0;
}

void st_batch_store_free(struct st_batch_store *store)
{
    st_vec_free(&store->blocks);
    st_vec_free(&store->accesses);
    st_vec_free(&store->writes);
    st_vec_free(&store->timings);
}

void st_batch_store_lend(const struct st_batch_store *store, struct st_batch *batch)
{
    batch->blocks = store->blocks.items;
    batch->block_count = store->blocks.count;
    batch->accesses = store->accesses.items;
    batch->access_count = store->accesses.count;
    batch->writes = store->writes.items;
    batch->write_count = store->writes.count;
    batch->timings = store->timings.count ? store->timings.items : NULL;
}

static uint32_t part_of_block(struct st_code *code, uint32_t block, uint32_t skipped,
                              uint32_t count)
{
    if (count == code->blocks.items[block].count) {
        return block;
    }
    uint32_t *bits = st_xnew_array(uint32_t, count);
    const struct st_step *steps = st_block_first(code, block) + skipped;
    for (uint32_t i = 0; i < count; i++) {
        bits[i] = steps[i].bits;
    }
    block = st_must_add_block(code, steps->pc, bits, count);
    free(bits);
    return block;
}

static void keep_blocks(const struct st_batch *batch, uint32_t first, uint32_t end,
                        struct st_code *code, struct st_batch_store *store)
{
    size_t next_access = 0;
    uint32_t start = 0;
    for (size_t i = 0; i < batch->block_count && start < end; i++) {
        uint32_t from = (uint32_t)st_max(start, first);
        uint32_t skipped = from - start;
        start += code->blocks.items[batch->blocks[i]].count;
        uint32_t to = (uint32_t)st_min(start, end);
        if (from >= to) {
            continue;
        }

        uint32_t block = part_of_block(code, batch->blocks[i], skipped, to - from);
        st_vec_add(&store->blocks, block);
        for (; next_access < batch->access_count && batch->accesses[next_access].position < to;
             next_access++) {
            struct st_access access = batch->accesses[next_access];
            if (access.position >= from) {
                access.step = code->blocks.items[block].first_step + access.position - from;
                access.position -= first;
                st_vec_add(&store->accesses, access);
            }
        }
    }
}

void st_batch_slice(struct st_batch *batch, uint32_t first, uint32_t end, struct st_code *code,
                    struct st_batch_store *store)
{
    st_batch_store_clear(store);
    keep_blocks(batch, first, end, code, store);
    for (size_t i = 0; i < batch->write_count; i++) {
        struct st_write write = batch->writes[i];
        write.position -= first;
        if (write.position < end - first) {
            st_vec_add(&store->writes, write);
        }
    }
    if (batch->timings) {
        st_must(st_vec_append(&store->timings, batch->timings + first, end - first));
    }

    if (end < batch->count) {
        batch->trap = NULL;
        batch->is_unfinished = false;
    }
    batch->first_index += first;
    batch->count = end - first;
    st_batch_store_lend(store, batch);
}

void st_batch_queue_add(struct st_batch_queue *queue, const struct st_batch *batch)
{
    st_vec_add(&queue->batches, *batch);
    st_vec_add(&queue->traps, batch->trap ? *batch->trap : (struct st_trap){0});
    st_must(st_vec_append(&queue->store.blocks, batch->blocks, batch->block_count));
    st_must(st_vec_append(&queue->store.accesses, batch->accesses, batch->access_count));
    st_must(st_vec_append(&queue->store.writes, batch->writes, batch->write_count));
    if (batch->timings) {
        st_must(st_vec_append(&queue->store.timings, batch->timings, batch->count));
    }
}

void st_batch_queue_link(struct st_batch_queue *queue)
{
    struct st_batch rest;
    st_batch_store_lend(&queue->store, &rest);
    for (size_t i = 0; i < queue->batches.count; i++) {
        struct st_batch *batch = &queue->batches.items[i];
        batch->blocks = rest.blocks;
        batch->accesses = rest.accesses;
        batch->writes = rest.writes;
        if (batch->timings && batch->count) {
            batch->timings = rest.timings;
            rest.timings += batch->count;
        }
        batch->trap = batch->trap ? &queue->traps.items[i] : NULL;
        rest.blocks = rest.blocks ? rest.blocks + batch->block_count : NULL;
        rest.accesses = rest.accesses ? rest.accesses + batch->access_count : NULL;
        rest.writes = rest.writes ? rest.writes + batch->write_count : NULL;
    }
}

void st_batch_queue_drop(struct st_batch_queue *queue, size_t count)
{
    struct st_batch sum = {0};
    size_t timing_count = 0;
    for (size_t i = 0; i < count; i++) {
        sum.block_count += queue->batches.items[i].block_count;
        sum.access_count += queue->batches.items[i].access_count;
        sum.write_count += queue->batches.items[i].write_count;
        timing_count += queue->batches.items[i].timings ? queue->batches.items[i].count : 0;
    }
    st_vec_drop_front(&queue->batches, count);
    st_vec_drop_front(&queue->traps, count);
    st_vec_drop_front(&queue->store.blocks, sum.block_count);
    st_vec_drop_front(&queue->store.accesses, sum.access_count);
    st_vec_drop_front(&queue->store.writes, sum.write_count);
    st_vec_drop_front(&queue->store.timings, timing_count);
    queue->dropped_writes += sum.write_count;
}

void st_batch_queue_free(struct st_batch_queue *queue)
{
    st_vec_free(&queue->batches);
    st_vec_free(&queue->traps);
    st_batch_store_free(&queue->store);
}

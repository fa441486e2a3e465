#include "tools/trace/slice.h"

void st_batch_store_clear(struct st_batch_store *store)
{
    store->blocks.count = store->accesses.count = store->writes.count = 0;
}

void st_batch_store_free(struct st_batch_store *store)
{
    st_vec_free(&store->blocks);
    st_vec_free(&store->accesses);
    st_vec_free(&store->writes);
}

void st_batch_store_lend(const struct st_batch_store *store, struct st_batch *batch)
{
    batch->blocks = store->blocks.items;
    batch->block_count = store->blocks.count;
    batch->accesses = store->accesses.items;
    batch->access_count = store->accesses.count;
    batch->writes = store->writes.items;
    batch->write_count = store->writes.count;
}

static uint32_t part_of_block(struct st_code *code, uint32_t block, uint32_t skipped,
                              uint32_t count)
{
    if (count == code->blocks.items[block].count) {
        return block;
    }
    uint32_t *bits = malloc(count * sizeof *bits);
    if (!bits) {
        return ST_NO_BLOCK;
    }

    const struct st_step *steps = st_block_first(code, block) + skipped;
    for (uint32_t i = 0; i < count; i++) {
        bits[i] = steps[i].bits;
    }
    block = st_code_block(code, steps->pc, bits, count);
    free(bits);
    return block;
}

static bool keep_blocks(const struct st_batch *batch, uint32_t first, uint32_t end,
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
        if (block == ST_NO_BLOCK || !st_vec_push(&store->blocks, block)) {
            return false;
        }
        for (; next_access < batch->access_count && batch->accesses[next_access].position < to;
             next_access++) {
            struct st_access access = batch->accesses[next_access];
            if (access.position >= from) {
                access.step = code->blocks.items[block].first_step + access.position - from;
                access.position -= first;
                if (!st_vec_push(&store->accesses, access)) {
                    return false;
                }
            }
        }
    }
    return true;
}

bool st_batch_slice(struct st_batch *batch, uint32_t first, uint32_t end, struct st_code *code,
                    struct st_batch_store *store)
{
    st_batch_store_clear(store);
    if (!keep_blocks(batch, first, end, code, store)) {
        return false;
    }
    for (size_t i = 0; i < batch->write_count; i++) {
        struct st_write write = batch->writes[i];
        write.position -= first;
        if (write.position < end - first && !st_vec_push(&store->writes, write)) {
            return false;
        }
    }

    if (end < batch->count) {
        batch->trap = NULL;
        batch->is_unfinished = false;
    }
    batch->first_index += first;
    batch->count = end - first;
    st_batch_store_lend(store, batch);
    return true;
}

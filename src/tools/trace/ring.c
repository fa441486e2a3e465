#include "tools/trace/ring.h"

#include "arch/riscv/decode.h"
#include "tools/trace/lib/calls/tracker.h"
#include "tools/trace/lib/stack_text.h"
#include "tools/trace/slice.h"

/* A hart whose trap vector cannot be fetched traps for ever. The first few tell the story. */
#define MOST_TRAPS_IN_A_ROW 4

/* A copy of a batch, whose lists are in the ring's store. */
struct kept {
    struct st_batch batch; /* its pointers are set when it is listed */
    size_t first_block;
    size_t first_access;
    size_t first_write;
    uint32_t end; /* the position after the last one that counts */
    bool has_trap;
    struct st_trap trap;
    uint64_t more_traps;
};

struct st_ring {
    size_t size;
    struct st_trace_program *program;
    const struct st_trace_facts *facts;
    struct st_calls *calls;

    ST_VEC(struct kept) batches;
    struct st_batch_store store;
    uint64_t count; /* of instructions in them, which can be some times `size` */
    unsigned bare_traps;

    uint64_t last_index;
    uint64_t last_pc;
    uint32_t last_hart;
    uint64_t unlisted; /* instructions that are still to be skipped */
};

struct st_ring *st_ring_new(size_t size, struct st_trace_program *program,
                            const struct st_trace_facts *facts)
{
    struct st_ring *ring = calloc(1, sizeof *ring);
    if (!ring) {
        return NULL;
    }
    *ring = (struct st_ring){size, program, facts};
    ring->calls = st_calls_new(&(struct st_calls_options){
        .program = program,
        .xlen = facts->xlen,
        .has_traps = facts->has_traps,
        .has_gaps = facts->has_gaps,
    });
    if (!ring->calls) {
        free(ring);
        return NULL;
    }
    return ring;
}

void st_ring_free(struct st_ring *ring)
{
    if (ring) {
        st_calls_free(ring->calls);
        st_vec_free(&ring->batches);
        st_batch_store_free(&ring->store);
        free(ring);
    }
}

#define DROP_FRONT(vec, dropped)                                                                   \
    ((vec)->count -= (dropped),                                                                    \
     memmove((vec)->items, (vec)->items + (dropped), (vec)->count * sizeof *(vec)->items))

/* Drops the batches that the last `size` instructions do not reach into. */
static void drop_old(struct st_ring *ring)
{
    size_t dropped = 0;
    for (; ring->count - ring->batches.items[dropped].end >= ring->size; dropped++) {
        ring->count -= ring->batches.items[dropped].end;
    }
    struct kept first = ring->batches.items[dropped];
    DROP_FRONT(&ring->batches, dropped);
    DROP_FRONT(&ring->store.blocks, first.first_block);
    DROP_FRONT(&ring->store.accesses, first.first_access);
    DROP_FRONT(&ring->store.writes, first.first_write);
    ST_VEC_EACH (kept, &ring->batches) {
        kept->first_block -= first.first_block;
        kept->first_access -= first.first_access;
        kept->first_write -= first.first_write;
    }
}

#define APPEND(vec, from, added)                                                                   \
    (st_vec_reserve(vec, added) &&                                                                 \
     ((added) == 0 || (memcpy((vec)->items + (vec)->count, from, (added) * sizeof *(from)),        \
                       (vec)->count += (added))))

static void note_last(struct st_ring *ring, const struct st_batch *batch, uint32_t end)
{
    size_t block = batch->block_count;
    uint32_t start = batch->count;
    while (start >= end) {
        start -= batch->code->blocks.items[batch->blocks[--block]].count;
    }
    ring->last_pc = st_block_first(batch->code, batch->blocks[block])[end - 1 - start].pc;
    ring->last_index = batch->first_index + end - 1;
    ring->last_hart = batch->hart;
}

static bool keep(struct st_ring *ring, const struct st_batch *batch, uint32_t end)
{
    struct st_batch_store *store = &ring->store;
    ring->bare_traps = end > 0 ? 0 : ring->bare_traps + (ring->bare_traps <= MOST_TRAPS_IN_A_ROW);
    if (ring->bare_traps > MOST_TRAPS_IN_A_ROW) {
        st_vec_last(&ring->batches)->more_traps++;
        return true;
    }
    if (end >= ring->size) {
        ring->count = ring->batches.count = 0;
        st_batch_store_clear(store);
    }

    struct kept kept = {*batch,
                        store->blocks.count,
                        store->accesses.count,
                        store->writes.count,
                        end,
                        batch->trap,
                        batch->trap ? *batch->trap : (struct st_trap){0}};
    if (!APPEND(&store->blocks, batch->blocks, batch->block_count) ||
        !APPEND(&store->accesses, batch->accesses, batch->access_count) ||
        !APPEND(&store->writes, batch->writes, batch->write_count) ||
        !st_vec_push(&ring->batches, kept)) {
        return false;
    }
    ring->count += end;
    if (end > 0) {
        note_last(ring, batch, end);
    }
    if (ring->count - ring->batches.items[0].end >= 2 * ring->size) {
        drop_old(ring);
    }
    return true;
}

bool st_ring_add(struct st_ring *ring, const struct st_batch *batch)
{
    return keep(ring, batch, batch->count) && st_calls_feed(ring->calls, batch);
}

bool st_ring_add_part(struct st_ring *ring, const struct st_batch *batch, uint32_t count)
{
    return count == 0 ||
           (keep(ring, batch, count) && st_calls_feed_until(ring->calls, batch, count - 1));
}

bool st_ring_last_index(const struct st_ring *ring, uint64_t *index)
{
    *index = ring->last_index;
    return ring->count > 0;
}

bool st_ring_list(struct st_ring *ring, struct st_lister *lister, size_t *cursor)
{
    if (*cursor == ring->batches.count) {
        return false;
    }
    if (*cursor == 0) {
        ring->unlisted = ring->count - st_min(ring->count, ring->size);
    }
    const struct kept *kept = &ring->batches.items[(*cursor)++];
    uint32_t first = (uint32_t)st_min(ring->unlisted, kept->end);
    bool is_skipped = ring->unlisted > 0 && first == kept->end;
    ring->unlisted -= first;
    if (is_skipped) {
        return true;
    }

    struct st_batch batch = kept->batch;
    batch.blocks = ring->store.blocks.items + kept->first_block;
    batch.accesses = ring->store.accesses.items + kept->first_access;
    batch.writes = ring->store.writes.items + kept->first_write;
    batch.trap = kept->has_trap ? &kept->trap : NULL;
    st_list_batch(lister, &batch, first, kept->end);
    if (kept->more_traps > 0 && lister->style == ST_LISTING_TEXT) {
        st_put_format(lister->out, "%14s%ju more traps, with no instruction between them\n", "",
                      (uintmax_t)kept->more_traps);
    }
    return true;
}

void st_put_ring_stack(struct st_buffer *out, struct st_ring *ring, enum st_listing_style style)
{
    if (ring->count > 0) {
        st_put_stack(out, ring->program, ring->calls, ring->last_hart, ring->last_pc, style);
    }
}

void st_put_call_stack(struct st_buffer *out, struct st_trace_program *program, unsigned xlen,
                       const struct st_calls *calls, uint32_t hart, uint64_t pc)
{
    st_put_stack(out, program, calls, hart, st_rv_wrap(pc, xlen), ST_LISTING_TEXT);
}

void st_put_ring(struct st_buffer *out, struct st_ring *ring, bool marks_last)
{
    struct st_lister lister = {out,        ring->program,   ring->facts, ST_LISTING_TEXT,
                               marks_last, ring->last_index};
    for (size_t cursor = 0; st_ring_list(ring, &lister, &cursor);) {
    }
    st_lister_free(&lister);
    st_put_ring_stack(out, ring, ST_LISTING_TEXT);
}

void st_put_ring_entries(struct st_buffer *out, struct st_trace_program *program, unsigned xlen,
                         const struct st_ring_entry *entries, size_t count, bool marks_last)
{
    struct st_code code = {0};
    struct st_trace_facts facts = {.xlen = xlen};
    struct st_lister lister = {out, program, &facts, ST_LISTING_TEXT};
    for (size_t i = 0; i < count && !out->failed; i++) {
        uint32_t block = st_code_block(&code, entries[i].pc, &entries[i].bits, 1);
        struct st_batch batch = {&code, entries[i].index, 1, entries[i].hart, &block, 1};
        lister.has_mark = marks_last && i + 1 == count;
        lister.marked_index = entries[i].index;
        if (block == ST_NO_BLOCK) {
            out->failed = true;
        } else {
            st_list_batch(&lister, &batch, 0, 1);
        }
    }
    st_lister_free(&lister);
    st_code_free(&code);
}

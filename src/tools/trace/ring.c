#include "tools/trace/ring.h"

#include "tools/trace/batch_store.h"
#include "tools/trace/lib/calls/tracker.h"

/* A hart whose trap vector cannot be fetched traps for ever. The first few tell the story. */
#define MOST_TRAPS_IN_A_ROW 4

struct st_ring {
    size_t size;
    struct st_trace_program *program;
    const struct st_trace_facts *facts;
    struct st_calls *calls;

    struct st_batch_queue queue;
    st_u64s more_traps; /* by batch: those after it that were not kept */
    uint64_t count;     /* of instructions in them, which can be some times `size` */
    unsigned bare_traps;

    uint64_t last_index;
    uint64_t last_pc;
    uint32_t last_hart;
    uint64_t unlisted; /* instructions that are still to be skipped */
};

struct st_ring *st_ring_new(size_t size, struct st_trace_program *program,
                            const struct st_trace_facts *facts)
{
    struct st_calls_options options = {
        .program = program,
        .xlen = facts->xlen,
        .has_traps = facts->has_traps,
        .has_gaps = facts->has_gaps,
    };
    struct st_ring *ring = st_xnew(struct st_ring);
    *ring = (struct st_ring){
        .size = size, .program = program, .facts = facts, .calls = st_must(st_calls_new(&options))};
    return ring;
}

void st_ring_free(struct st_ring *ring)
{
    if (ring) {
        st_calls_free(ring->calls);
        st_batch_queue_free(&ring->queue);
        st_vec_free(&ring->more_traps);
        free(ring);
    }
}

/* Drops the batches that the last `kept` instructions do not reach into. */
static void drop_old(struct st_ring *ring, size_t kept)
{
    const struct st_batch *batches = ring->queue.batches.items;
    size_t dropped = 0;
    while (dropped < ring->queue.batches.count && ring->count - batches[dropped].count >= kept) {
        ring->count -= batches[dropped++].count;
    }
    st_batch_queue_drop(&ring->queue, dropped);
    st_vec_drop_front(&ring->more_traps, dropped);
}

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

static void keep(struct st_ring *ring, const struct st_batch *batch, uint32_t end)
{
    ring->bare_traps = end > 0 ? 0 : ring->bare_traps + (ring->bare_traps <= MOST_TRAPS_IN_A_ROW);
    if (ring->bare_traps > MOST_TRAPS_IN_A_ROW) {
        ++*st_vec_last(&ring->more_traps);
        return;
    }
    if (end >= ring->size) {
        drop_old(ring, 0);
    }

    struct st_batch part = *batch;
    part.count = end;
    part.trap = end == batch->count ? batch->trap : NULL;
    st_batch_queue_add(&ring->queue, &part);
    st_vec_add(&ring->more_traps, 0);
    ring->count += end;
    if (end > 0) {
        note_last(ring, batch, end);
    }
    if (ring->count - ring->queue.batches.items[0].count >= 2 * ring->size) {
        drop_old(ring, ring->size);
    }
}

void st_ring_add(struct st_ring *ring, const struct st_batch *batch)
{
    keep(ring, batch, batch->count);
    st_must(st_calls_add_batch(ring->calls, batch, 1));
}

void st_ring_add_part(struct st_ring *ring, const struct st_batch *batch, uint32_t count)
{
    assert(count > 0 && count <= batch->count);
    keep(ring, batch, count);
    st_must(st_calls_add_until(ring->calls, batch, count - 1));
}

bool st_ring_list(struct st_ring *ring, struct st_lister *lister, size_t *cursor)
{
    if (*cursor == ring->queue.batches.count) {
        return false;
    }
    if (*cursor == 0) {
        st_batch_queue_link(&ring->queue);
        ring->unlisted = ring->count - st_min(ring->count, ring->size);
        lister->has_mark = true;
        lister->marked_index = ring->last_index;
    }
    uint64_t more_traps = ring->more_traps.items[*cursor];
    const struct st_batch *batch = &ring->queue.batches.items[(*cursor)++];
    uint32_t first = (uint32_t)st_min(ring->unlisted, batch->count);
    bool is_skipped = ring->unlisted > 0 && first == batch->count;
    ring->unlisted -= first;
    if (is_skipped) {
        return true;
    }

    st_list_batch(lister, batch, first, batch->count);
    if (more_traps > 0 && lister->style == ST_LISTING_TEXT) {
        st_put_format(lister->out, "%14s%ju more traps, with no instruction between them\n", "",
                      (uintmax_t)more_traps);
    }
    return true;
}

void st_ring_list_stack(const struct st_ring *ring, struct st_lister *lister)
{
    struct st_json *json = st_lister_last_object(lister);
    if (json) {
        st_json_stack(json, ring->program, ring->calls, ring->last_hart, ring->last_pc);
    } else if (ring->count > 0) {
        st_put_stack(lister->out, ring->program, ring->calls, ring->last_hart, ring->last_pc);
    }
}

void st_put_ring(struct st_buffer *out, struct st_ring *ring)
{
    ST_CLEANUP(st_lister_free)
    struct st_lister lister = {.out = out, .program = ring->program, .facts = ring->facts};
    for (size_t cursor = 0; st_ring_list(ring, &lister, &cursor);) {
    }
    st_ring_list_stack(ring, &lister);
}

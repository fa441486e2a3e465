/* The last instructions of a trace and the call stack after them, kept and printed for people. */
#pragma once

#include "tools/trace/lib/listing.h"

/* It follows calls too, so give it every batch. One thread at a time. */
struct st_ring;

/* Keeps `size` instructions, 1 to ST_MAX_RING. The others outlive it. */
struct st_ring *st_ring_new(size_t size, struct st_trace_program *program,
                            const struct st_trace_facts *facts);
void st_ring_free(struct st_ring *ring);

/* All batches share one code, which outlives the ring. */
void st_ring_add(struct st_ring *ring, const struct st_batch *batch);

/* Adds only the first `count` instructions of a batch. Nothing may be added after that. */
void st_ring_add_part(struct st_ring *ring, const struct st_batch *batch, uint32_t count);

/* The instructions, then the call stack as it was when the last one ran, which is marked. */
void st_put_ring(struct st_buffer *out, struct st_ring *ring);

/* The first half of that, a batch for each call, from *cursor = 0. False after the last. */
bool st_ring_list(struct st_ring *ring, struct st_lister *lister, size_t *cursor);

/* The second half, in the lister's style. */
void st_ring_list_stack(const struct st_ring *ring, struct st_lister *lister);

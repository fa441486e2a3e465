/* The last instructions of a trace and the call stack after them, kept and printed for people. */
#pragma once

#include "tools/trace/lib/listing.h"

#define ST_MAX_RING 10000000

struct st_calls; /* tools/trace/lib/calls/tracker.h */

struct st_ring_entry {
    uint64_t index;
    uint64_t pc;
    uint32_t bits;
    uint32_t hart;
};

/* A line for each entry: index, pc, bits, disassembly, function and line. `-->` marks the last. */
void st_put_ring_entries(struct st_buffer *out, struct st_trace_program *program, unsigned xlen,
                         const struct st_ring_entry *entries, size_t count, bool marks_last);

/* A line for each frame of a hart that is at `pc`, inlined ones too, under a heading. */
void st_put_call_stack(struct st_buffer *out, struct st_trace_program *program, unsigned xlen,
                       const struct st_calls *calls, uint32_t hart, uint64_t pc);

/* It follows calls too, so give it every batch. One thread at a time. */
struct st_ring;

/* Keeps `size` instructions, 1 to ST_MAX_RING. The others outlive it. NULL if memory is out. */
struct st_ring *st_ring_new(size_t size, struct st_trace_program *program,
                            const struct st_trace_facts *facts);
void st_ring_free(struct st_ring *ring);

/* All batches share one code, which outlives the ring. False when memory is out. */
bool st_ring_add(struct st_ring *ring, const struct st_batch *batch);

/* Adds only the first `count` instructions of a batch. Nothing may be added after that. */
bool st_ring_add_part(struct st_ring *ring, const struct st_batch *batch, uint32_t count);

/* The instructions, then the call stack as it was when the last one ran. */
void st_put_ring(struct st_buffer *out, struct st_ring *ring, bool marks_last);

/*
 * The halves of that, in a listing's style. The first lists one batch for each call, from
 * *cursor = 0, and is false after the last. As JSON, the second gives the key "stack".
 */
bool st_ring_list(struct st_ring *ring, struct st_lister *lister, size_t *cursor);
void st_put_ring_stack(struct st_buffer *out, struct st_ring *ring, enum st_listing_style style);

/* The index of the last instruction. False if there is none. */
bool st_ring_last_index(const struct st_ring *ring, uint64_t *index);

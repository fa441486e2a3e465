/*
 * What the malloc of a 64-bit glibc says of an address. It needs no symbols. With any other
 * allocator, and outside the heaps, the answer is that it does not know.
 */
#pragma once

#include "formats/dwarf/ranges.h"
#include "rust/memory_cache.h"

enum st_chunk_state {
    ST_CHUNK_UNKNOWN,
    ST_CHUNK_IN_USE,
    ST_CHUNK_FREE,
};

struct st_malloc_heap {
    uint64_t start; /* of its first chunk */
    uint64_t top;   /* of its last, which is free */
    uint64_t end;
};

/* Set the first two members, and zero the rest. */
struct st_malloc {
    struct st_memory_cache *memory;
    struct st_address_range libc_data;

    bool has_arenas;
    bool has_fast_chunks;
    st_u64s arenas;
    struct st_malloc_heap main;
    struct st_malloc_heap recent;
    struct st_map libc_words; /* those that may be the key of the thread caches */
    struct st_map fast_chunks;
    uint64_t in_use[64]; /* recent ones; many values share a few */
    uint64_t walked;     /* the chunk that st_malloc_around found last */
};

void st_malloc_free(struct st_malloc *self);

/* Whether the address is in one of its heaps. */
bool st_malloc_knows(struct st_malloc *self, uint64_t runtime_addr);

/* A quick test: whether the address is in a heap, and no chunk for this size begins there. */
bool st_malloc_refutes(struct st_malloc *self, uint64_t runtime_addr, uint64_t size);

/* For a pointer from malloc. If `size` is not 0, a chunk of another size is unknown. */
enum st_chunk_state st_malloc_state(struct st_malloc *self, uint64_t runtime_addr, uint64_t size);

/* For an address anywhere in a chunk. It is quick if the addresses ascend. */
enum st_chunk_state st_malloc_around(struct st_malloc *self, uint64_t runtime_addr);

/*
 * The tags of a set-associative store, such as a cache or a target buffer, and its replacement.
 * Finding and replacing take the same time at any number of ways, but for ST_OPTIMAL's heap.
 */
#pragma once

#include "base/macros.h"

#define ST_NO_SLOT UINT32_MAX
#define ST_NEVER_AGAIN (UINT32_MAX - 1)

enum st_replacement {
    ST_LRU,
    ST_FIFO,
    ST_RANDOM,
    ST_OPTIMAL, /* Belady's: the one whose next use is furthest away goes */
};

struct st_set_slot {
    uint64_t key;
    uint32_t chain; /* the next slot in the key's bucket */
    uint32_t set;
    union {
        struct { /* a ring of the set's slots */
            uint32_t newer;
            uint32_t older;
        };
        struct {
            uint32_t next_use;
            uint32_t heap_at;
        };
    };
    bool is_used;
    bool is_dirty; /* these two are for the user */
    bool is_prefetched;
};

struct st_sets {
    struct st_set_slot *slots; /* set by set */
    uint32_t *buckets;
    uint32_t *order; /* each set's newest slot; for ST_OPTIMAL, each set's heap of slots */
    uint32_t set_count;
    uint32_t ways;
    unsigned bucket_shift;
    enum st_replacement replacement;
    uint64_t random;
};

void st_sets_init(struct st_sets *sets, uint32_t set_count, uint32_t ways,
                  enum st_replacement replacement);
void st_sets_free(struct st_sets *sets);

ST_INLINE uint32_t *st_sets_bucket(const struct st_sets *sets, uint64_t key)
{
    return &sets->buckets[key * 0x9e3779b97f4a7c15ULL >> sets->bucket_shift];
}

ST_INLINE uint32_t st_sets_find(const struct st_sets *sets, uint64_t key)
{
    uint32_t slot = *st_sets_bucket(sets, key);
    while (slot != ST_NO_SLOT && sets->slots[slot].key != key) {
        slot = sets->slots[slot].chain;
    }
    return slot;
}

void st_sets_set_next_use(struct st_sets *sets, uint32_t slot, uint32_t next_use);

/* Notes a hit. Only ST_OPTIMAL looks at `next_use`. */
ST_INLINE void st_sets_touch(struct st_sets *sets, uint32_t slot, uint32_t next_use)
{
    struct st_set_slot *slots = sets->slots;
    if (sets->replacement == ST_OPTIMAL) {
        st_sets_set_next_use(sets, slot, next_use);
    } else if (sets->replacement == ST_LRU && sets->order[slots[slot].set] != slot) {
        uint32_t newest = sets->order[slots[slot].set];
        slots[slots[slot].newer].older = slots[slot].older;
        slots[slots[slot].older].newer = slots[slot].newer;
        slots[slot].older = newest;
        slots[slot].newer = slots[newest].newer;
        slots[slots[newest].newer].older = slot;
        slots[newest].newer = slot;
        sets->order[slots[slot].set] = slot;
    }
}

/* Puts an absent key into set `key % set_count`. Returns its slot; *evicted is what was there. */
uint32_t st_sets_insert(struct st_sets *sets, uint64_t key, uint32_t next_use,
                        struct st_set_slot *evicted);

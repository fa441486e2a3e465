#include "trace/models/sets.h"

#include <stdlib.h>
#include <string.h>

bool st_sets_init(struct st_sets *sets, uint32_t set_count, uint32_t ways,
                  enum st_replacement replacement)
{
    uint32_t count = set_count * ways;
    unsigned bucket_bits = st_bit_width(count) + 1;
    *sets = (struct st_sets){
        .slots = calloc(count, sizeof *sets->slots),
        .buckets = malloc(sizeof *sets->buckets << bucket_bits),
        .order = calloc(replacement == ST_OPTIMAL ? count : set_count, sizeof *sets->order),
        .set_count = set_count,
        .ways = ways,
        .bucket_shift = 64 - bucket_bits,
        .replacement = replacement,
        .random = 1,
    };
    if (!sets->slots || !sets->buckets || !sets->order) {
        return false;
    }

    memset(sets->buckets, 0xff, sizeof *sets->buckets << bucket_bits);
    for (uint32_t i = 0; i < count; i++) {
        struct st_slot *slot = &sets->slots[i];
        uint32_t first = i - i % ways;
        slot->set = i / ways;
        if (replacement == ST_OPTIMAL) {
            slot->next_use = ST_NEVER_AGAIN + 1;
            slot->heap_at = i - first;
            sets->order[i] = i;
        } else {
            slot->newer = first + (i - first + 1) % ways;
            slot->older = first + (i - first + ways - 1) % ways;
            sets->order[slot->set] = i;
        }
    }
    return true;
}

void st_sets_free(struct st_sets *sets)
{
    free(sets->slots);
    free(sets->buckets);
    free(sets->order);
}

void st_sets_set_next_use(struct st_sets *sets, uint32_t slot, uint32_t next_use)
{
    struct st_slot *slots = sets->slots;
    uint32_t *heap = &sets->order[slots[slot].set * sets->ways];
    uint32_t at = slots[slot].heap_at;
    for (;;) {
        uint32_t child = 2 * at + 1;
        if (child + 1 < sets->ways &&
            slots[heap[child + 1]].next_use > slots[heap[child]].next_use) {
            child++;
        }

        uint32_t to;
        if (at > 0 && slots[heap[(at - 1) / 2]].next_use < next_use) {
            to = (at - 1) / 2;
        } else if (child < sets->ways && slots[heap[child]].next_use > next_use) {
            to = child;
        } else {
            break;
        }
        heap[at] = heap[to];
        slots[heap[at]].heap_at = at;
        heap[to] = slot;
        slots[slot].next_use = next_use;
        at = to;
    }
    slots[slot].heap_at = at;
    slots[slot].next_use = next_use;
}

static uint32_t choose_victim(struct st_sets *sets, uint32_t set)
{
    if (sets->replacement == ST_OPTIMAL) {
        return sets->order[set * sets->ways];
    }

    uint32_t oldest = sets->slots[sets->order[set]].newer;
    if (sets->replacement == ST_RANDOM && sets->slots[oldest].is_used) {
        sets->random = sets->random * 6364136223846793005ULL + 1442695040888963407ULL; /* MMIX */
        return set * sets->ways + (uint32_t)(sets->random >> 32) % sets->ways;
    }
    sets->order[set] = oldest;
    return oldest;
}

uint32_t st_sets_insert(struct st_sets *sets, uint64_t key, uint32_t next_use,
                        struct st_slot *evicted)
{
    uint32_t victim = choose_victim(sets, (uint32_t)(key % sets->set_count));
    struct st_slot *slot = &sets->slots[victim];
    *evicted = *slot;
    if (slot->is_used) {
        uint32_t *link = st_sets_bucket(sets, slot->key);
        while (*link != victim) {
            link = &sets->slots[*link].chain;
        }
        *link = slot->chain;
    }

    slot->key = key;
    slot->is_used = true;
    slot->is_dirty = slot->is_prefetched = false;
    slot->chain = *st_sets_bucket(sets, key);
    *st_sets_bucket(sets, key) = victim;
    if (sets->replacement == ST_OPTIMAL) {
        st_sets_set_next_use(sets, victim, next_use);
    }
    return victim;
}

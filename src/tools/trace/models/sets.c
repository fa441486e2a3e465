#include "tools/trace/models/sets.h"

#include "base/must.h"

void st_sets_init(struct st_sets *sets, uint32_t set_count, uint32_t ways,
                  enum st_replacement replacement)
{
    uint32_t count = set_count * ways;
    unsigned bucket_bits = st_bit_width(count) + 1;
    *sets = (struct st_sets){
        .slots = st_xnew_array(struct st_set_slot, count),
        .buckets = st_must(malloc(sizeof *sets->buckets << bucket_bits)),
        .order = st_xnew_array(uint32_t, replacement == ST_OPTIMAL ? count : set_count),
        .set_count = set_count,
        .ways = ways,
        .bucket_shift = 64 - bucket_bits,
        .replacement = replacement,
        .random = 1,
    };

    memset(sets->buckets, 0xff, sizeof *sets->buckets << bucket_bits);
    for (uint32_t i = 0; i < count; i++) {
        struct st_set_slot *slot = &sets->slots[i];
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
}

void st_sets_free(struct st_sets *sets)
{
    free(sets->slots);
    free(sets->buckets);
    free(sets->order);
}

/* Of the keys that are never used again, the highest goes first. */
static bool goes_sooner(const struct st_set_slot *a, const struct st_set_slot *b)
{
    return a->next_use != b->next_use ? a->next_use > b->next_use : a->key > b->key;
}

void st_sets_set_next_use(struct st_sets *sets, uint32_t slot, uint32_t next_use)
{
    struct st_set_slot *slots = sets->slots;
    struct st_set_slot *moved = &slots[slot];
    uint32_t *heap = &sets->order[moved->set * sets->ways];
    moved->next_use = next_use;
    for (;;) {
        uint32_t at = moved->heap_at;
        uint32_t to = 2 * at + 1;
        to += to + 1 < sets->ways && goes_sooner(&slots[heap[to + 1]], &slots[heap[to]]);
        if (at > 0 && goes_sooner(moved, &slots[heap[(at - 1) / 2]])) {
            to = (at - 1) / 2;
        } else if (to >= sets->ways || !goes_sooner(&slots[heap[to]], moved)) {
            return;
        }
        heap[at] = heap[to];
        slots[heap[at]].heap_at = at;
        heap[to] = slot;
        moved->heap_at = to;
    }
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
                        struct st_set_slot *evicted)
{
    uint32_t victim = choose_victim(sets, (uint32_t)(key % sets->set_count));
    struct st_set_slot *slot = &sets->slots[victim];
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

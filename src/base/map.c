#include "base/map.h"

#include <stdlib.h>

#include "base/error.h"

#define FEWEST_ENTRIES 16

bool st_map_reset(struct st_map *map, size_t expected)
{
    size_t size = (size_t)1 << st_bit_width(st_max(2 * expected, FEWEST_ENTRIES) - 1);
    if (!map->entries || size > map->allocated) {
        struct st_map_entry *entries = calloc(size, sizeof *entries);
        if (!entries) {
            return st_note_memory_failure();
        }
        free(map->entries);
        map->entries = entries;
        map->allocated = size;
    } else {
        memset(map->entries, 0, size * sizeof *map->entries);
    }
    map->mask = size - 1;
    map->count = 0;
    return true;
}

static bool grow(struct st_map *map)
{
    struct st_map grown = {0};
    if (!st_map_reset(&grown, 2 * map->count)) {
        return false;
    }
    for (size_t i = 0; map->entries && i <= map->mask; i++) {
        if (map->entries[i].value) {
            *st_map_slot(&grown, map->entries[i].key) = map->entries[i];
        }
    }
    grown.count = map->count;
    free(map->entries);
    *map = grown;
    return true;
}

bool st_map_put(struct st_map *map, uint64_t key, uint64_t value)
{
    if (2 * map->count >= map->mask && !grow(map)) {
        return false;
    }
    struct st_map_entry *entry = st_map_slot(map, key);
    map->count += entry->value == 0;
    *entry = (struct st_map_entry){key, value};
    return true;
}

/* Later entries of the run move back, so that no search stops at the hole before its key. */
void st_map_remove(struct st_map *map, uint64_t key)
{
    if (!st_map_get(map, key)) {
        return;
    }
    size_t hole = (size_t)(st_map_slot(map, key) - map->entries);
    for (size_t at = (hole + 1) & map->mask; map->entries[at].value; at = (at + 1) & map->mask) {
        if (((at - st_map_home(map->entries[at].key)) & map->mask) >= ((at - hole) & map->mask)) {
            map->entries[hole] = map->entries[at];
            hole = at;
        }
    }
    map->entries[hole] = (struct st_map_entry){0};
    map->count--;
}

void st_map_free(struct st_map *map)
{
    free(map->entries);
    *map = (struct st_map){0};
}

/* With only the product's low half, a flipped top bit could be undone by the next word. */
static uint64_t mix(uint64_t hash, uint64_t word)
{
    unsigned __int128 product = (unsigned __int128)(hash ^ word) * 0xff51afd7ed558ccdULL;
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

uint64_t st_hash(struct st_slice text)
{
    static const char seed; /* its address is random */
    uint64_t hash = mix((uintptr_t)&seed, text.length);
    size_t at = 0;
    for (; at + 8 <= text.length; at += 8) {
        hash = mix(hash, st_load64(text.text + at, false));
    }

    uint64_t tail = 0;
    for (; at < text.length; at++) {
        tail = tail << 8 | (uint8_t)text.text[at];
    }
    return mix(hash, tail);
}

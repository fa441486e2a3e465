/*
 * A hash map from 64-bit keys to nonzero 64-bit values. A zeroed one is empty. Not thread-safe.
 * A hash is no key, unless the caller compares what it finds: base/dict.h takes longer keys.
 */
#pragma once

#include "base/cursor.h"

struct st_map_entry {
    uint64_t key;
    uint64_t value; /* 0 in a vacant entry */
};

struct st_map {
    struct st_map_entry *entries;
    size_t count;
    size_t mask;      /* the number of entries in use, less one */
    size_t allocated; /* may be more, after st_map_reset */
};

/* Where the search for a key begins, before the mask. */
ST_INLINE size_t st_map_home(uint64_t key)
{
    return (size_t)((key ^ key >> 32) * 0x9e3779b97f4a7c15ULL >> 32);
}

/* The entry that has the key, or the vacant one where it would go. The map must have entries. */
ST_INLINE struct st_map_entry *st_map_slot(const struct st_map *map, uint64_t key)
{
    for (size_t at = st_map_home(key);; at++) {
        struct st_map_entry *entry = &map->entries[at & map->mask];
        if (entry->value == 0 || entry->key == key) {
            return entry;
        }
    }
}

/* The key's value, or 0. */
ST_INLINE uint64_t st_map_get(const struct st_map *map, uint64_t key)
{
    return map->entries ? st_map_slot(map, key)->value : 0;
}

ST_INLINE void *st_map_get_pointer(const struct st_map *map, uint64_t key)
{
    return (void *)(uintptr_t)st_map_get(map, key);
}

/* Adds or replaces. False when memory is out. */
bool st_map_put(struct st_map *map, uint64_t key, uint64_t value);

void st_map_remove(struct st_map *map, uint64_t key);

/* Empties the map and sizes it for `expected` keys, in time that follows that number. */
bool st_map_reset(struct st_map *map, size_t expected);
void st_map_free(struct st_map *map);

/* A hash of text that differs from run to run, so that no input can aim at collisions. */
uint64_t st_hash(struct st_slice text);

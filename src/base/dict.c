#include "base/dict.h"

#include <stdlib.h>

#include "base/error.h"

struct dict_entry {
    struct dict_entry *next;
    uint64_t value;
    size_t part_count;
    size_t lengths[]; /* the bytes of the parts follow */
};

/* Only 32 bits, so that chains are common enough for a test to reach them. */
static uint32_t hash_key(struct st_key key)
{
    uint64_t hash = 0;
    for (size_t i = 0; i < key.count; i++) {
        hash = hash * 31 + st_hash(key.parts[i]);
    }
    return (uint32_t)hash;
}

static bool has_key(const struct dict_entry *entry, struct st_key key)
{
    if (entry->part_count != key.count) {
        return false;
    }
    const char *bytes = (const char *)(entry->lengths + key.count);
    for (size_t i = 0; i < key.count; i++) {
        if (!st_slice_equal((struct st_slice){bytes, entry->lengths[i]}, key.parts[i])) {
            return false;
        }
        bytes += entry->lengths[i];
    }
    return true;
}

/* The key's entry in a chain, or NULL. */
static struct dict_entry *find_entry(struct dict_entry *entry, struct st_key key)
{
    while (entry && !has_key(entry, key)) {
        entry = entry->next;
    }
    return entry;
}

static struct dict_entry *new_entry(struct st_key key, uint64_t value)
{
    size_t size = sizeof(struct dict_entry) + key.count * sizeof(size_t);
    for (size_t i = 0; i < key.count; i++) {
        size += key.parts[i].length;
    }
    struct dict_entry *entry = malloc(size);
    if (!entry) {
        return NULL;
    }

    *entry = (struct dict_entry){.value = value, .part_count = key.count};
    char *bytes = (char *)(entry->lengths + key.count);
    for (size_t i = 0; i < key.count; i++) {
        entry->lengths[i] = key.parts[i].length;
        if (key.parts[i].length) {
            bytes = mempcpy(bytes, key.parts[i].text, key.parts[i].length);
        }
    }
    return entry;
}

uint64_t st_dict_get(const struct st_dict *dict, struct st_key key)
{
    struct dict_entry *first = st_map_get_pointer(&dict->chains, hash_key(key));
    const struct dict_entry *entry = find_entry(first, key);
    return entry ? entry->value : 0;
}

bool st_dict_put(struct st_dict *dict, struct st_key key, uint64_t value)
{
    uint32_t hash = hash_key(key);
    struct dict_entry *first = st_map_get_pointer(&dict->chains, hash);
    struct dict_entry *entry = find_entry(first, key);
    if (entry) {
        entry->value = value;
        return true;
    }

    entry = new_entry(key, value);
    if (!entry || !st_map_put(&dict->chains, hash, (uintptr_t)entry)) {
        free(entry);
        return st_note_memory_failure();
    }
    entry->next = first;
    dict->count++;
    return true;
}

void st_dict_free(struct st_dict *dict)
{
    for (size_t i = 0; dict->chains.entries && i <= dict->chains.mask; i++) {
        struct dict_entry *entry = (struct dict_entry *)(uintptr_t)dict->chains.entries[i].value;
        while (entry) {
            struct dict_entry *next = entry->next;
            free(entry);
            entry = next;
        }
    }
    st_map_free(&dict->chains);
    dict->count = 0;
}

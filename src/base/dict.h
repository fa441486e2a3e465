/*
 * A hash map from keys of any bytes to nonzero 64-bit values. It keeps a copy of each key and
 * compares it, so two keys never share a value. A zeroed one is empty. Not thread-safe.
 */
#pragma once

#include "base/map.h"

/* A key is a list of parts, and equals only one that is cut into the same parts. */
struct st_key {
    const struct st_slice *parts;
    size_t count;
};

/* A key of these slices, which lasts to the end of the block: ST_KEY(path, st_key_of(offset)). */
#define ST_KEY(...)                                                                                \
    ((struct st_key){(const struct st_slice[]){__VA_ARGS__},                                       \
                     sizeof(const struct st_slice[]){__VA_ARGS__} / sizeof(struct st_slice)})

/* The bytes of an object that has no padding, as a slice. */
#define st_key_of(object) ((struct st_slice){(const char *)&(object), sizeof(object)})

struct st_dict {
    struct st_map chains; /* from a hash to the first entry that has it */
    size_t count;
};

/* The key's value, or 0. */
uint64_t st_dict_get(const struct st_dict *dict, struct st_key key);

ST_INLINE void *st_dict_get_pointer(const struct st_dict *dict, struct st_key key)
{
    return (void *)(uintptr_t)st_dict_get(dict, key);
}

/* Adds or replaces. False when memory is out. */
bool st_dict_put(struct st_dict *dict, struct st_key key, uint64_t value);

/* It leaves the map empty. */
void st_dict_free(struct st_dict *dict);

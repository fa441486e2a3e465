#include "base/intern.h"

uint32_t st_intern(struct st_interner *interner, struct st_arena *arena, struct st_slice key)
{
    /* A key whose hash another key has takes the next hash that is free. */
    uint64_t hash = st_hash(key);
    for (uint64_t found; (found = st_map_get(&interner->numbers, hash)); hash++) {
        if (st_slice_equal(interner->keys.items[found - 1], key)) {
            return (uint32_t)(found - 1);
        }
    }

    size_t number = interner->keys.count;
    char *copy = st_arena_alloc(arena, key.length + 1);
    if (!copy || number == ST_NOT_INTERNED || !st_vec_reserve(&interner->keys, 1) ||
        !st_map_put(&interner->numbers, hash, number + 1)) {
        return ST_NOT_INTERNED;
    }
    if (key.length) {
        memcpy(copy, key.text, key.length);
    }
    interner->keys.items[interner->keys.count++] = (struct st_slice){copy, key.length};
    return (uint32_t)number;
}

void st_interner_free(struct st_interner *interner)
{
    st_vec_free(&interner->keys);
    st_map_free(&interner->numbers);
}

#include "base/vec.h"

#include <string.h>

#include "base/error.h"

#define FIRST_BYTES (1024 - ST_SLACK) /* glibc keeps no larger blocks for each thread */

bool st_vec_grow(void *items, size_t *capacity, size_t needed, size_t item_size)
{
    size_t grown = st_max(st_max(needed, 2 * *capacity), FIRST_BYTES / item_size);
    if (grown > (SIZE_MAX / 2) / item_size) {
        return st_note_memory_failure();
    }

    void *old;
    memcpy((void *)&old, items, sizeof old);
    void *moved = realloc(old, grown * item_size + ST_SLACK);
    if (!moved) {
        return st_note_memory_failure();
    }
    memcpy(items, (void *)&moved, sizeof moved);
    *capacity = grown;
    return true;
}

void st_free_pointed_to(void *pointer_address)
{
    void *pointer;
    memcpy((void *)&pointer, pointer_address, sizeof pointer);
    free(pointer);
}

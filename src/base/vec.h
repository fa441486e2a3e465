/* Growable arrays of any type. A zeroed one is empty. Growth reports failure; it never aborts. */
#pragma once

#include <stdlib.h>
#include <string.h>

#include "base/macros.h"

#define ST_VEC(type)                                                                               \
    struct {                                                                                       \
        type *items;                                                                               \
        size_t count;                                                                              \
        size_t capacity;                                                                           \
    }

/* Makes room for `needed` items and ST_SLACK more bytes. `items` points at the array's pointer. */
bool st_vec_grow(void *items, size_t *capacity, size_t needed, size_t item_size);

/* Makes room for `extra` more items. False when memory is out. */
#define st_vec_reserve(vec, extra)                                                                 \
    (ST_LIKELY((vec)->items && (size_t)(extra) <= (vec)->capacity - (vec)->count) ||               \
     st_vec_grow(&(vec)->items, &(vec)->capacity, (vec)->count + (size_t)(extra),                  \
                 sizeof *(vec)->items))

/* Appends one item. False when memory is out. */
#define st_vec_push(vec, ...)                                                                      \
    (st_vec_reserve(vec, 1) && ((vec)->items[(vec)->count] = (__VA_ARGS__), ++(vec)->count))

/* Sets the count, leaving the content undefined. False when memory is out. */
#define st_vec_resize(vec, size)                                                                   \
    ((vec)->count = 0, st_vec_reserve(vec, size) && ((vec)->count = (size), true))

/* Appends `extra` items, which may be none. False when memory is out. */
#define st_vec_append(vec, from, extra)                                                            \
    ((extra) == 0 ||                                                                               \
     (st_vec_reserve(vec, extra) &&                                                                \
      (memcpy((vec)->items + (vec)->count, from, (size_t)(extra) * sizeof *(vec)->items),          \
       (vec)->count += (size_t)(extra), true)))

/* Appends zeroed items until there are at least `least`. False when memory is out. */
#define st_vec_extend(vec, least)                                                                  \
    (ST_LIKELY((vec)->count >= (size_t)(least)) ||                                                 \
     (st_vec_reserve(vec, (size_t)(least) - (vec)->count) &&                                       \
      (memset((vec)->items + (vec)->count, 0,                                                      \
              ((size_t)(least) - (vec)->count) * sizeof *(vec)->items),                            \
       (vec)->count = (size_t)(least), true)))

ST_INLINE void st_vec_shift(void *items, size_t *count, size_t dropped, size_t item_size)
{
    *count -= dropped;
    if (dropped > 0) {
        memmove(items, (char *)items + dropped * item_size, *count * item_size);
    }
}

#define st_vec_drop_front(vec, dropped)                                                            \
    st_vec_shift((vec)->items, &(vec)->count, dropped, sizeof *(vec)->items)

#define st_vec_last(vec) (&(vec)->items[(vec)->count - 1])

#define st_vec_free(vec)                                                                           \
    (free((void *)(vec)->items), (vec)->items = NULL, (vec)->count = (vec)->capacity = 0)

/* Every vector begins with its pointer. */
void st_free_pointed_to(void *pointer_address);

/* On a local vector, or a pointer from malloc: it is freed however its block is left. */
#define ST_AUTO_FREE ST_CLEANUP(st_free_pointed_to)

/* Loops with `item` pointing at each element. */
#define ST_VEC_EACH(item, vec)                                                                     \
    for (__auto_type item = (vec)->items; item && item < (vec)->items + (vec)->count; item++)

typedef ST_VEC(uint8_t) st_bytes;
typedef ST_VEC(uint32_t) st_u32s;
typedef ST_VEC(uint64_t) st_u64s;

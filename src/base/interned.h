/* Texts that are kept once, however often they are read again. Not thread-safe. */
#pragma once

#include "base/map.h"
#include "base/text.h"

/* The text in the arena with this content; `known` remembers them. NULL when memory is out. */
ST_INLINE const char *st_text_intern(struct st_map *known, struct st_arena *arena,
                                     struct st_slice content)
{
    uint64_t key = st_hash(content);
    const char *text = st_map_get_pointer(known, key);
    if (text && st_slice_equal(st_text_slice(text), content)) {
        return text;
    }
    text = st_text_new(arena, content);
    return text && st_map_put(known, key, (uintptr_t)text) ? text : NULL;
}

/*
 * Strings that know their length and whether they need escaping, so that printing one costs a copy
 * and no scan. Every name and path in a lookup's result is one; see symbolize/result.h.
 */
#pragma once

#include "base/arena.h"
#include "base/cursor.h"
#include "base/map.h"

#define ST_TEXT_MAX_LENGTH ((size_t)INT32_MAX)

struct st_text {
    uint32_t length : 31;
    uint32_t is_plain : 1; /* printable ASCII only, with no quote or backslash */
    char chars[];          /* with a NUL and ST_SLACK readable bytes after them */
};

/* Whether a text of these bytes would be plain. */
bool st_is_plain(struct st_slice part);

/* These three make a text in the arena, and return NULL when memory is out. */

const struct st_text *st_text_join(struct st_arena *arena, const struct st_slice *parts,
                                   size_t count);

ST_INLINE const struct st_text *st_text_new(struct st_arena *arena, struct st_slice content)
{
    return st_text_join(arena, &content, 1);
}

/* `known` remembers the texts, so that each is kept once. Not thread-safe. */
const struct st_text *st_text_intern(struct st_map *known, struct st_arena *arena,
                                     struct st_slice content);

/* These two take NULL. */

ST_INLINE const char *st_text_chars(const struct st_text *text)
{
    return text ? text->chars : NULL;
}

ST_INLINE struct st_slice st_text_slice(const struct st_text *text)
{
    return (struct st_slice){st_text_chars(text), text ? (size_t)text->length : 0};
}

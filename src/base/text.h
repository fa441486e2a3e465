/*
 * Strings that know their length and whether they need escaping.
 *
 * A text is an ordinary C string with a small header in front of it. Every name and path in a
 * lookup's result is one, so printing it costs a copy and no scan.
 */
#pragma once

#include "base/arena.h"
#include "base/cursor.h"

#define ST_TEXT_MAX_LENGTH ((size_t)INT32_MAX)

struct st_text_header {
    uint32_t length : 31;
    uint32_t is_plain : 1; /* printable ASCII only, with no quote or backslash */
};

/* Joins `count` parts into one text in the arena. NULL when memory is out. */
const char *st_text_join(struct st_arena *arena, const struct st_slice *parts, size_t count);

ST_INLINE const char *st_text_new(struct st_arena *arena, struct st_slice content)
{
    return st_text_join(arena, &content, 1);
}

ST_INLINE struct st_text_header st_text_header(const char *text)
{
    struct st_text_header header;
    memcpy(&header, text - sizeof header, sizeof header);
    return header;
}

ST_INLINE struct st_slice st_text_slice(const char *text)
{
    return (struct st_slice){text, text ? (size_t)st_text_header(text).length : 0};
}

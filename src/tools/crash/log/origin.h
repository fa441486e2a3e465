/* Who wrote a line of a shared log, as far as the logger's prefix tells. */
#pragma once

#include "base/cursor.h"

/* A zeroed one is unknown. */
struct st_line_origin {
    /* Such as "host app[70]:", "web_1 |" or "[rank3]:". */
    char name[96];
    size_t name_length;

    /* A bare one, such as "3:" or "[70]". It may as well count frames, lines or milliseconds. */
    uint64_t number;
    bool has_number;
};

/* Takes the prefix off the line. */
void st_take_origin(struct st_slice *line, struct st_line_origin *origin);

ST_INLINE bool st_origin_names_equal(const struct st_line_origin *a, const struct st_line_origin *b)
{
    return st_slice_equal((struct st_slice){a->name, a->name_length},
                          (struct st_slice){b->name, b->name_length});
}

/* Whether a word is the name of a source file, with or without a line. */
bool st_is_source_place(struct st_slice word);

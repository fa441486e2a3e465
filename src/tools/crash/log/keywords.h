/* Finding which of many short texts a line has, in one pass over it. Case is ignored. */
#pragma once

#include "base/cursor.h"

#define ST_MOST_KEYWORDS 255

/* A zeroed set is empty. Any thread may search a set that no longer changes. */
struct st_keywords {
    uint8_t first[1 << 14]; /* by a pair of characters: the number of a keyword with it, or 0 */
    uint8_t count;
    struct st_keyword {
        struct st_slice text;
        size_t pair_offset;
        uint64_t mask;
        uint8_t next; /* with the same pair */
    } list[ST_MOST_KEYWORDS + 1];
};

/* The text has two characters or more, and must outlive the set. */
void st_keywords_add(struct st_keywords *keywords, struct st_slice text, uint64_t mask);

/* The masks of those that the line has, together. */
uint64_t st_keywords_in(const struct st_keywords *keywords, struct st_slice line);

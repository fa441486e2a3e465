/* The runtime's `moduledata`, which has the addresses that the table's offsets count from. */
#pragma once

#include "formats/go/pclntab.h"

/* Its words. The first two point at the table's header and at the names. */
enum {
    ST_GO_WORD_TEXT = 22,
    ST_GO_FIRST_WORD_GOFUNC = 38, /* releases put fields before `gofunc`, so it moves */
    ST_GO_WORDS = 48,
};

/* Finds it by those two pointers, and gives its first words as the loader would leave them. */
bool st_go_find_moduledata(const struct st_pclntab *table, uint64_t words[ST_GO_WORDS]);

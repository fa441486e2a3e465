/*
 * The words that a hart in the kernel has in hand. A task that a scheduler has taken from its queue
 * is in no list, and only such a word points at it.
 */
#pragma once

#include "tools/async/guest/spaces.h"

struct st_hart_word {
    uint64_t value;
    bool is_kept; /* the kernel keeps it on purpose; any other may be left over */
};

typedef ST_VEC(struct st_hart_word) st_hart_words;

/* Appends those of its per-CPU data, of its registers, and of the top of its stack. */
void st_list_hart_words(struct st_guest *guest, const struct st_hart *hart, st_hart_words *words);

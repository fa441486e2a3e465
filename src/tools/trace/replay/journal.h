/*
 * Private to trace/replay: what each instruction has changed, packed, and read in either direction.
 *
 * A change is the exclusive or of a word's old and new value, so the same record undoes and redoes.
 */
#pragma once

#include <zstd.h>

#include "base/buffer.h"

#define ST_JOURNAL_LIMIT ((uint64_t)4 << 30) /* bytes, when packed */

struct st_journal_change {
    uint64_t word; /* its number, as the caller counts them */
    uint64_t flip;
};

struct st_journal_step {
    uint64_t pc_flip;
    uint64_t address; /* of its access */
    uint32_t size;
    uint32_t first_change; /* the journal sets these two */
    uint32_t change_count;
    bool loads;
    bool stores;
};

struct st_journal_segment {
    ST_VEC(struct st_journal_step) steps;
    ST_VEC(struct st_journal_change) changes;
};

/* A zeroed one is empty. */
struct st_journal {
    uint64_t count;
    uint64_t packed_size;
    struct st_journal_segment open; /* add changes here, and then their step */

    /* The rest is private. */
    ST_VEC(struct st_packed_segment) packed;
    struct st_journal_segment unpacked;
    size_t unpacked_number; /* plus 1 */
    struct st_buffer bytes;
    ZSTD_CCtx *packer;
};

/* The step owns the changes that were added since the one before it. */
void st_journal_add(struct st_journal *journal, struct st_journal_step step);

/* Both last until the next call of any function here. */
const struct st_journal_step *st_journal_at(struct st_journal *journal, uint64_t position,
                                            const struct st_journal_change **changes);

void st_journal_free(struct st_journal *journal);

/*
 * A replay that can go backwards. It stands before one instruction of the trace, with the state
 * that the hart had there. The trace is read only as far as it has been visited.
 */
#pragma once

#include "tools/trace/replay/journal.h"
#include "tools/trace/replay/replay.h"

/* The names of the CSRs that it keeps, then NULL. */
extern const char *const st_history_csrs[];

struct st_history {
    struct st_replayer *replay;
    struct st_iss *state; /* only to be read */

    /* The rest is private. */
    uint64_t position;
    uint64_t skipped; /* instructions of other harts before it */
    uint64_t privilege;
    struct st_ram ram;
    struct st_ram_page *recent_page;
    ST_VEC(uint64_t *) words;                         /* of the state */
    st_u32s csrs;                                     /* their numbers */
    ST_VEC(const struct st_ram_page *) changed_pages; /* of the model */
    st_bytes seen_blocks;
    struct st_journal journal;
};

/* The replay must be at its start, and outlives the history. */
struct st_history *st_history_new(struct st_replayer *replay);
void st_history_free(struct st_history *history);

/* That of the instruction that it stands before. */
ST_INLINE uint64_t st_history_index(const struct st_history *history)
{
    return history->position + history->skipped;
}

/* The step that a move would take, or NULL at that end. It lasts until the next call. */
const struct st_journal_step *st_history_peek(struct st_history *history, bool is_backwards);

/* Moves by one instruction. st_history_peek has just shown that there is one. */
void st_history_move(struct st_history *history, bool is_backwards);

/* False if the history ends before the trace does. */
bool st_history_check(const struct st_history *history, struct st_error *err);

/* One of two logs that are compared: its instructions one by one, with a look ahead. */
#pragma once

#include "base/buffer.h"
#include "tools/trace/reader.h"

struct st_held_batch;

/* An instruction and what it did. What it points to lasts until the one after it is taken. */
struct st_diff_step {
    uint64_t index;
    uint64_t pc;
    uint32_t bits; /* 0 if the log lacks them */
    uint32_t block;
    uint32_t write_count;
    uint32_t access_count;
    bool is_unfinished; /* the log ends before it has told all that this one did */
    const struct st_write *writes;
    const struct st_access *accesses;
    const struct st_trap *trap;        /* what came right after it, or NULL; see st_side_peek */
    const struct st_trap *second_trap; /* one before the handler's first instruction */
    const struct st_held_batch *batch;
};

ST_INLINE bool st_step_has_trapped(const struct st_diff_step *step)
{
    return step->trap && !step->trap->is_interrupt && step->trap->epc == step->pc;
}

/* Zero it, and set the first two members. */
struct st_side {
    struct st_trace_reader *reader;
    struct st_ring *ring; /* optional: it is given what has been taken */

    struct st_diff_step last; /* the latest that was taken, if `taken` is not 0 */
    uint64_t taken;
    bool has_failed; /* then it seems to end, and `err` says why */
    struct st_error err;

    /* The rest is private. */
    ST_VEC(struct st_diff_step) ahead;
    size_t next;
    struct st_held_batch *oldest;
    struct st_held_batch *newest;
    bool has_ended;
};

/* Private. */
void st_side_fill(struct st_side *side, size_t count);
void st_side_release(struct st_side *side);

/*
 * The instruction that is `distance` after the next, or NULL past the end. A peek that goes further
 * than those before it may move the others. It reads one more, so that a trap is known.
 */
ST_INLINE const struct st_diff_step *st_side_peek(struct st_side *side, size_t distance)
{
    if (ST_UNLIKELY(side->next + distance + 1 >= side->ahead.count)) {
        st_side_fill(side, distance + 2);
    }
    return side->next + distance < side->ahead.count ? &side->ahead.items[side->next + distance]
                                                     : NULL;
}

/* Moves past an instruction that a peek has shown, and into `last`. */
ST_INLINE void st_side_take(struct st_side *side)
{
    side->last = side->ahead.items[side->next++];
    side->taken++;
    if (ST_UNLIKELY(side->last.batch != side->oldest)) {
        st_side_release(side);
    }
}

/* Gives the ring the rest, up to and including `last`. Nothing may be taken afterwards. */
void st_side_finish_ring(struct st_side *side);

/* The reader and the ring remain the caller's. */
void st_side_free(struct st_side *side);

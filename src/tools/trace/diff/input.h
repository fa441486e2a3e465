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
    const struct st_trap *trap; /* what came right after it, or NULL; see st_diff_input_peek */
    const struct st_trap *second_trap; /* one before the handler's first instruction */
    const struct st_held_batch *batch;
};

ST_INLINE bool st_step_has_trapped(const struct st_diff_step *step)
{
    return step->trap && !step->trap->is_interrupt && step->trap->epc == step->pc;
}

/* Zero it, and set the first three members. */
struct st_diff_input {
    struct st_trace_reader *reader;
    struct st_ring *ring;    /* optional: it is given what has been taken */
    unsigned ignored_fields; /* a set of enum st_trace_field that the steps are to lack */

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
void st_diff_input_fill(struct st_diff_input *input, size_t count);
void st_diff_input_release(struct st_diff_input *input);

/*
 * The instruction that is `distance` after the next, or NULL past the end. A peek that goes further
 * than those before it may move the others. It reads one more, so that a trap is known.
 */
ST_INLINE const struct st_diff_step *st_diff_input_peek(struct st_diff_input *input,
                                                        size_t distance)
{
    if (ST_UNLIKELY(input->next + distance + 1 >= input->ahead.count)) {
        st_diff_input_fill(input, distance + 2);
    }
    return input->next + distance < input->ahead.count ? &input->ahead.items[input->next + distance]
                                                       : NULL;
}

/* Moves past an instruction that a peek has shown, and into `last`. */
ST_INLINE void st_diff_input_take(struct st_diff_input *input)
{
    input->last = input->ahead.items[input->next++];
    input->taken++;
    if (ST_UNLIKELY(input->last.batch != input->oldest)) {
        st_diff_input_release(input);
    }
}

/* For a log that has ended before the start, which may have been looked for at this pc. */
bool st_diff_input_fail_start(const struct st_diff_input *input, uint64_t start_pc,
                              struct st_error *err);

/* Gives the ring the rest, up to and including `last`. Nothing may be taken afterwards. */
void st_diff_input_finish_ring(struct st_diff_input *input);

/* The reader and the ring remain the caller's. */
void st_diff_input_free(struct st_diff_input *input);

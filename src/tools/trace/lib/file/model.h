/*
 * What the writer and the reader of a trace file both remember, to guess what comes next.
 *
 * The file holds only how each guess was off, so these rules are part of the format.
 */
#pragma once

#include "tools/trace/lib/batch.h"

#define ST_SUCCESSORS 4 /* also the byte of the path that means none of them */

struct st_successors {
    uint32_t blocks[ST_SUCCESSORS]; /* the newest first; ST_NO_BLOCK where there is none */
};

/* Blocks are numbered as the file defines them. A zeroed one is empty. */
struct st_path_model {
    ST_VEC(struct st_successors) rows; /* row 0 is for a hart's start, and row n + 1 for block n */
    uint32_t row_of_hart[ST_MAX_HARTS];
};

/* Makes room for that many blocks in all. False when memory is out. */
bool st_path_model_grow(struct st_path_model *model, size_t blocks);

/* For an entry point: it forgets all but the number of blocks. */
void st_path_model_reset(struct st_path_model *model);

ST_INLINE void st_successors_learn(struct st_successors *row, uint32_t block)
{
    *row = (struct st_successors){{block, row->blocks[0], row->blocks[1], row->blocks[2]}};
}

/*
 * Guesses a number that one instruction yields again and again: as its own last one plus a stride,
 * which suits arrays, or as the stream's last one plus a distance, which suits stack frames.
 */
struct st_guess {
    uint64_t last;
    uint64_t step;
    uint64_t missed_stride; /* what would have been right at the last miss */
    uint64_t missed_distance;
    bool follows_stream;
    bool has_just_missed;
};

ST_INLINE uint64_t st_guess_next(const struct st_guess *guess, uint64_t previous)
{
    return (guess->follows_stream ? previous : guess->last) + guess->step;
}

ST_INLINE void st_guess_hit(struct st_guess *guess, uint64_t number)
{
    guess->last = number;
    guess->has_just_missed = false;
}

ST_INLINE void st_guess_missed(struct st_guess *guess, uint64_t previous, uint64_t number)
{
    uint64_t stride = number - guess->last;
    uint64_t distance = number - previous;
    if (distance == guess->missed_distance) {
        guess->follows_stream = true;
        guess->step = distance;
    } else if (stride == guess->missed_stride) {
        guess->follows_stream = false;
        guess->step = stride;
    } else if (guess->has_just_missed) {
        guess->follows_stream = false;
        guess->step = 0;
    }
    guess->last = number;
    guess->missed_stride = stride;
    guess->missed_distance = distance;
    guess->has_just_missed = true;
}

/* One access or register write of a block. */
struct st_model_slot {
    uint16_t offset; /* of its instruction in the block */
    uint16_t kind;
    struct st_guess address;
    struct st_guess value;
};

/* The slots that a block had when it last ran. */
struct st_shape {
    uint32_t first_slot;
    uint32_t count;
    uint32_t capacity;
};

/* There is one for accesses and one for writes. A zeroed one is empty. */
struct st_detail_model {
    ST_VEC(struct st_shape) shapes; /* by block */
    ST_VEC(struct st_model_slot) slots;
    uint64_t previous_address;
    uint64_t previous_value;
    uint64_t unchanged; /* runs of blocks since a shape changed, or until one does */
};

/* Makes room for that many blocks in all. False when memory is out. */
bool st_detail_model_grow(struct st_detail_model *model, size_t blocks);

/* Gives a block `count` zeroed slots in place of its own. False when memory is out. */
bool st_detail_model_reshape(struct st_detail_model *model, uint32_t block, uint32_t count);

/* For an entry point: it forgets all but the number of blocks. */
void st_detail_model_reset(struct st_detail_model *model);
void st_detail_model_free(struct st_detail_model *model);

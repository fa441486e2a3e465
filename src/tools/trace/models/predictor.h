/* Models that guess where branches, jumps and returns go. Each learns the outcome at once. */
#pragma once

#include "base/macros.h"

enum st_transfer_kind {
    ST_TRANSFER_BRANCH,
    ST_TRANSFER_JUMP, /* a call too */
    ST_TRANSFER_RETURN,
};

struct st_transfer {
    uint64_t pc;
    uint64_t target; /* of a branch, even if it is not taken */
    uint32_t branch; /* a dense number for the pc */
    uint8_t kind;    /* an enum st_transfer_kind */
    uint8_t pushes;  /* for a call, its size; else 0 */
    bool is_taken;
};

enum st_guess {
    ST_NOT_ASKED,
    ST_RIGHT,
    ST_WRONG,
};

enum st_predictor_job {
    ST_GUESSES_DIRECTION,
    ST_GUESSES_TARGET,
    ST_GUESSES_RETURN,
    ST_PREDICTOR_JOBS,
};

struct st_sweep_field;

/* `setting` has a value for each field. */
struct st_predictor_type {
    const char *name;
    enum st_predictor_job job;
    const struct st_sweep_field *fields;
    size_t field_count;

    /* The bits of state that its hardware would need, or 0 if its size is its first field. */
    uint64_t (*bits)(const uint64_t *setting);

    void *(*make)(const uint64_t *setting);
    void (*free)(void *state);
    enum st_guess (*guess)(void *state, const struct st_transfer *transfer);
};

extern const struct st_predictor_type st_predictor_static;
extern const struct st_predictor_type st_predictor_bimodal;
extern const struct st_predictor_type st_predictor_local;
extern const struct st_predictor_type st_predictor_gshare;
extern const struct st_predictor_type st_predictor_tage;
extern const struct st_predictor_type st_predictor_btb;
extern const struct st_predictor_type st_predictor_ras;

#define ST_MOST_ENTRIES (16 * ST_MIB)

/*
 * A pc as an index. Bit 1 is set only in compressed code, so it is folded in at the top, where it
 * leaves no half of a table unused in other code.
 */
ST_INLINE uint64_t st_pc_index(uint64_t pc, uint64_t entries)
{
    return (pc >> 2 ^ (pc & 2 ? entries / 2 : 0)) & (entries - 1);
}

/* Moves a counter of the range [lowest, highest] towards the outcome. It guesses taken from 0. */
ST_INLINE void st_counter_learn(int8_t *counter, bool is_taken, int lowest, int highest)
{
    *counter =
        (int8_t)(*counter + (is_taken & (*counter < highest)) - (!is_taken & (*counter > lowest)));
}

ST_INLINE enum st_guess st_guess_of(bool is_right)
{
    return is_right ? ST_RIGHT : ST_WRONG;
}

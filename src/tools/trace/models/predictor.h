/* Models that guess where branches, jumps and returns go. Each learns the outcome at once. */
#pragma once

#include "tools/trace/models/sweep.h"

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

/* `setting` has a value for each field, and zeros after those. */
struct st_predictor_type {
    const char *name;
    enum st_predictor_job job;
    struct st_sweep_field fields[ST_MOST_FIELDS];

    /* The bits of state that its hardware would need; NULL if its size is its first field. */
    uint64_t (*bits)(const uint64_t *setting);

    void *(*make)(const uint64_t *setting); /* the state, from malloc */
    void (*release)(void *state);           /* optional: frees what the state points to */
    enum st_guess (*guess)(void *state, const struct st_transfer *transfer);
};

#define ST_PREDICTOR_TYPES 7
extern const struct st_predictor_type st_predictor_types[ST_PREDICTOR_TYPES];

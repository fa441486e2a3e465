/*
 * The model, following one hart of a log. It recomputes each instruction, so afterwards `iss` has
 * the registers and the memory as far as they can be known, also if the log has no values:
 *
 *   st_iss_knows, st_iss_register, st_iss_read_csr    a register
 *   st_iss_peek                                       memory, at a virtual address
 *   iss->op, iss->events, iss->access                 what the latest instruction wrote or accessed
 *
 * A difference is not the end: after st_follower_resume it goes on, knowing nothing.
 */
#pragma once

#include "tools/trace/diff/compare.h"
#include "tools/trace/diff/input.h"
#include "tools/trace/diff/memory_map.h"
#include "tools/trace/lib/iss/follow.h"

enum st_follow_status {
    ST_FOLLOWED,
    ST_FOLLOW_DIFFERS, /* see `difference` */
    ST_FOLLOW_LACKS,   /* the model lacks the instruction; see st_put_lacking */
};

struct st_follower {
    struct st_iss *iss;
    struct st_difference difference;
    struct st_model_findings findings;
    unsigned fields;           /* a set of enum st_trace_field: what was compared */
    unsigned unchecked_fields; /* what was not, at least in places */
    bool is_zcm;               /* the instruction that the model lacks */
    uint64_t exit_command;     /* that the program has written to tohost, or 0 */
    bool has_lost_store;       /* one went where the model could not tell */

    /* The rest is private to trace/diff. */
    const struct st_diff_options *options;
    const struct st_trace_facts *facts;
    struct st_memory_map map;
    bool has_started;
    bool has_program;
    bool has_stores;
    bool has_writes[2]; /* to x registers, and to f registers */
    uint64_t privilege; /* as ST_PRIVILEGE has it */
    uint64_t count;
    uint64_t next_index;
    uint64_t polled_pc; /* of the latest load, if no store has come since */
    uint64_t polled_address;
    uint64_t polled_at;
    uint64_t written_registers; /* since that load, a bit for each */
    uint64_t input_registers;   /* those that were read before they were written */
    struct st_ram ram;
};

/* Whether the model can follow this log at all. It needs every instruction, with its bits. */
bool st_follower_accepts(const struct st_trace_facts *facts, struct st_error *err);

/*
 * Both arguments outlive it. Of the options it needs `program`, which may be NULL; the rest may be
 * zero. NULL if `isa` is malformed.
 */
struct st_follower *st_follower_new(const struct st_diff_options *options,
                                    const struct st_trace_facts *facts, struct st_error *err);
void st_follower_free(struct st_follower *follower);

/*
 * Optional before st_follower_step: goes to the instruction, by way of any trap that the log does
 * not tell of. False if the model cannot be there.
 */
bool st_follower_arrive(struct st_follower *follower, const struct st_diff_step *step);

/* Runs an instruction, and the traps after it. `next` is NULL at the log's end. */
enum st_follow_status st_follower_step(struct st_follower *follower,
                                       const struct st_diff_step *step,
                                       const struct st_diff_step *next);

/* Forgets all, so that it can go on from any instruction. */
void st_follower_resume(struct st_follower *follower);

/* Private to trace/diff: comparing what the instruction did, if it has not trapped. */
bool st_follower_check_effects(struct st_follower *follower, const struct st_diff_step *step,
                               struct st_partial old_rd);

/* If it has trapped, no integer register may be new. */
bool st_follower_check_unchanged(struct st_follower *follower, const struct st_diff_step *step);
void st_follower_fill_guide(struct st_follower *follower, const struct st_diff_step *step,
                            const struct st_iss_op *op);

ST_INLINE bool st_follower_differs(struct st_follower *follower, enum st_difference_kind kind,
                                   unsigned which, uint64_t dut, uint64_t ref)
{
    follower->difference =
        (struct st_difference){.kind = kind, .which = which, .values = {dut, ref}};
    return false;
}

/* Only one side has the value. */
ST_INLINE bool st_follower_misses(struct st_follower *follower, enum st_difference_kind kind,
                                  unsigned which, unsigned absent_side, uint64_t value)
{
    st_follower_differs(follower, kind, which, value, value);
    follower->difference.is_absent[absent_side] = true;
    return false;
}

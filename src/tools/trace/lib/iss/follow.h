/*
 * The model in step with a core. The caller fills iss->guide with what the core has shown, lets the
 * model take the step, and compares. What the model knows it computes by itself; the rest it takes
 * from the guide, or leaves unknown.
 */
#pragma once

#include "tools/trace/lib/iss/iss.h"

/* Makes it follow a core that has just been reset: its pc and its registers are unknown. */
void st_iss_start_following(struct st_iss *iss);

/* For a core that has run unseen: all is unknown again, but for memory that is constant. */
void st_iss_forget(struct st_iss *iss);

/* For an instruction that the model has not run, and that may have used floating point. */
void st_iss_forget_floats(struct st_iss *iss);

/* The core says that it runs at this privilege. False if the model knows otherwise. */
bool st_iss_learn_privilege(struct st_iss *iss, unsigned privilege);

bool st_iss_arrive_slowly(struct st_iss *iss, uint64_t pc);

/* The core is about to run the instruction at `pc`. False if the model cannot be there. */
ST_INLINE bool st_iss_arrive(struct st_iss *iss, uint64_t pc)
{
    return ST_LIKELY(iss->pc == pc && iss->pc_state == ST_PC_KNOWN) ||
           st_iss_arrive_slowly(iss, pc);
}

/*
 * Runs the instruction at pc, which the core has shown as these bits. iss->events has the outcome.
 * With ST_DID_MISFETCH or ST_DID_STOP, it has not run.
 */
void st_iss_follow(struct st_iss *iss, uint32_t bits);

/* After ST_DID_MISFETCH: runs the core's bits all the same. */
void st_iss_run_as_shown(struct st_iss *iss, uint32_t bits);

/*
 * The same as st_iss_follow for an instruction that the core has not shown. If memory does not have
 * it either, it takes the trap that the guide tells of. Without one it is false, and nothing has
 * changed.
 */
bool st_iss_follow_unseen(struct st_iss *iss);

/* The core takes an interrupt, and the guide has the handler. False if it is disabled. */
bool st_iss_follow_interrupt(struct st_iss *iss, uint64_t cause);

/* Whether it may take this interrupt now; or any, with ST_ANY_INTERRUPT. */
#define ST_ANY_INTERRUPT UINT64_MAX
bool st_iss_may_interrupt(const struct st_iss *iss, uint64_t cause);

/* Whether a trap vector that is known leads there. */
bool st_iss_is_handler(const struct st_iss *iss, uint64_t pc, bool is_interrupt);

/*
 * The core is at `pc` without having told why. If an interrupt may lead there, or an exception, the
 * model takes a trap whose cause is unknown.
 */
bool st_iss_follow_to_handler(struct st_iss *iss, uint64_t pc, bool may_be_exception);

/* For when the core may have taken a trap, or another than the model did. */
void st_iss_forget_trap(struct st_iss *iss);

/* Replaces the bytes of the latest access, as when a device has had a part in it. */
void st_iss_amend_access(struct st_iss *iss, struct st_partial bytes);

/* Leaves a register unknown. */
ST_INLINE void st_iss_forget_register(struct st_iss *iss, unsigned reg)
{
    iss->unknown |= (uint64_t)(reg != ST_RV_ZERO) << reg;
}

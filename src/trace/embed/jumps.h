/* Keeping a simulator's call stacks up to date, by finding the few jumps among its instructions. */
#pragma once

#include "trace/calls/tracker.h"
#include "trace/embed/slots.h"

/* What waits for a hart's next instruction, which shows where it went. */
struct st_hart_jumps {
    bool has_begun;
    bool has_jump;
    bool has_trap;
    uint32_t bits;
    uint64_t pc;
    struct st_trap trap;
};

/* Set `calls` and zero the rest. */
struct st_jumps {
    struct st_calls *calls;
    bool has_failed; /* memory ran out, so the stacks are not to be trusted */
    struct st_hart_jumps harts[ST_MAX_HARTS];
};

void st_jumps_add(struct st_jumps *jumps, const struct st_slots *slots);
void st_jumps_trap(struct st_jumps *jumps, uint32_t hart, const struct st_trap *trap);

/* Tells where the hart's next instruction is, ahead of adding it. */
void st_jumps_arrive(struct st_jumps *jumps, uint32_t hart, uint64_t pc);

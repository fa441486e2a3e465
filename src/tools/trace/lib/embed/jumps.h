/* Keeping a simulator's call stacks up to date, by finding the few jumps among its instructions. */
#pragma once

#include <symtrail/trace.h>

#include "tools/trace/lib/calls/tracker.h"
#include "tools/trace/lib/embed/slots.h"

/* What waits for a hart's next instruction, which shows where it went. */
struct st_hart_jumps {
    bool has_begun;
    bool has_jump;
    bool has_trap;
    uint32_t bits;
    uint64_t pc;
    struct st_trap trap;
};

#define ST_KNOWN_JUMPS 4096

/* A jump that the tracker has been given, and what it does to the call that is open. */
struct st_known_jump {
    uint64_t pc;
    uint64_t opens; /* a call's return address, shifted up by 16 bits; else 0 */
    int64_t keeps;  /* all ones if it stays within that call */
    uint32_t bits;
    bool returns;
};

/* Set `calls` and zero the rest. */
struct st_jumps {
    struct st_calls *calls;
    bool has_failed; /* memory ran out, so the stacks are not to be trusted */
    struct st_known_jump known[ST_KNOWN_JUMPS];
    struct st_hart_jumps harts[ST_MAX_HARTS];
};

/*
 * Lists all that st_calls_cares about, and a little more, among the first `count` of a trace's
 * slots, which is not all of them. Returns how many it listed.
 */
size_t st_list_jumps(const uint32_t *bits, size_t count, uint16_t list[SYMTRAIL_TRACE_SLOTS]);

void st_jumps_add(struct st_jumps *jumps, const struct st_slots *slots);
void st_jumps_trap(struct st_jumps *jumps, uint32_t hart, const struct st_trap *trap);

/* Tells where the hart's next instruction is, ahead of adding it. */
void st_jumps_arrive(struct st_jumps *jumps, uint32_t hart, uint64_t pc);

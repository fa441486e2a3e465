/*
 * The call tracker: follows each hart's call stack through a trace.
 *
 * A jump takes effect when the next instruction shows where it went. So the stack is always that
 * of the last instruction given: a call is still in its caller, and a return in its callee.
 * Memory follows the code and the live frames, never the length of the trace. Not thread-safe.
 */
#pragma once

#include "trace/batch.h"
#include "trace/program.h"

struct st_calls;

/* A function that has run. Code without a name is told apart by the address that was called. */
struct st_call_function {
    uint64_t start;
    const struct st_trace_symbol *symbol; /* or NULL */
};

enum st_call_kind {
    ST_CALL,
    ST_CALL_TAIL,   /* the function takes the place of the one that jumped to it */
    ST_CALL_RETURN, /* the function is the one that ends */
    ST_CALL_TRAP,   /* the function is the handler */
    ST_CALL_RESUME, /* the function goes on: after a trap, or on another stack */
};

struct st_call_event {
    uint64_t index; /* of the instruction that did it; for an interrupt, the handler's first */
    uint64_t from;  /* that instruction's pc; for a trap, the epc */
    uint64_t to;
    uint32_t function; /* for st_calls_function */
    uint32_t depth;    /* of that function's frame; a stack's first has 0 */
    uint32_t context;  /* which stack, numbered from 0 as they appear */
    uint16_t hart;
    uint8_t kind; /* an enum st_call_kind */
    uint8_t flags;
};

struct st_calls_options {
    const struct st_trace_program *program; /* may be NULL; it must outlive the tracker */
    unsigned xlen;
    bool has_traps; /* as in st_trace_facts */
    bool has_gaps;
};

/* NULL when memory is out. */
struct st_calls *st_calls_new(const struct st_calls_options *options);
void st_calls_free(struct st_calls *calls);

/* Follows a batch. All batches must have one code. False when memory is out. */
bool st_calls_feed(struct st_calls *calls, const struct st_batch *batch);

/*
 * Follows a batch up to and including its instruction at `position`, for the stack just there.
 * The rest of that batch is dropped, so this is the last call that feeds the tracker.
 */
bool st_calls_feed_until(struct st_calls *calls, const struct st_batch *batch, uint32_t position);

/*
 * For a simulator that makes no batches, in place of the two above. Call st_calls_jump for the
 * first instruction, and then for each one that st_calls_cares about; others may be left out. It
 * takes effect at once. Both are false when memory is out.
 */
bool st_calls_jump(struct st_calls *calls, uint32_t hart, uint64_t pc, uint32_t bits,
                   uint64_t next_pc);
bool st_calls_trap(struct st_calls *calls, uint32_t hart, const struct st_trap *trap,
                   uint64_t handler_pc);

/* True for jal, jalr, their compressed forms, mret and sret, and for little else. */
ST_INLINE bool st_calls_cares(uint32_t bits)
{
    if ((bits & 3) == 3) {
        return (bits & 0x77) == 0x67 || (bits & 0x0fffffff) == 0x00200073;
    }
    return (bits & 0x6003) == 0x2001 || (bits & 0xe07f) == 0x8002 || (bits & 0xf803) == 0xb802;
}

struct st_call_frame {
    uint64_t pc; /* where the frame is: its call, or for one that a trap stopped, the epc */
    const struct st_trace_symbol *symbol; /* the function at `pc`, or NULL */
    bool is_trap;                         /* a trap entered it, and no call */
    bool is_tail;                         /* tail calls led to it, so frames above it are gone */
};

/*
 * Writes up to `room` frames of the hart's stack, innermost first, and returns how many it has.
 * `pc` is the instruction that the hart is at, and becomes the first frame's.
 */
size_t st_calls_stack(const struct st_calls *calls, uint32_t hart, uint64_t pc,
                      struct st_call_frame *frames, size_t room);

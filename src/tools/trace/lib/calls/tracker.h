/*
 * The call tracker: follows each hart's call stack through a trace.
 *
 * A jump takes effect when the next instruction shows where it went. So the stack is always that
 * of the last instruction given: a call is still in its caller, and a return in its callee.
 * Memory follows the code and the live frames, never the length of the trace. Not thread-safe.
 */
#pragma once

#include "tools/trace/lib/batch.h"
#include "tools/trace/lib/program/program.h"

struct st_calls;

#define ST_MAX_CALL_DEPTH (1 << 20) /* a call from this deep replaces its caller */
#define ST_MAX_WAITING 1024         /* stacks that do not run; the oldest is forgotten */

/* A function that has run. Code without a name is told apart by the address that was called. */
struct st_call_function {
    uint64_t start;
    const struct st_trace_symbol *symbol; /* or NULL */
    struct st_code_owner owner;
};

ST_INLINE bool st_function_is_mismatched(struct st_call_function function)
{
    return !function.symbol && function.owner.kind == ST_OWNER_MISMATCHED;
}

enum st_call_kind {
    ST_CALL,
    ST_CALL_TAIL,   /* the function takes the place of the one that jumped to it */
    ST_CALL_RETURN, /* the function is the one that ends */
    ST_CALL_TRAP,   /* the function is the handler */
    ST_CALL_RESUME, /* the function goes on: after a trap, or on another stack */
};

enum st_call_flag {
    ST_CALL_IS_SILENT = 1 << 0,  /* it keeps a listener's stacks right, and is not worth showing */
    ST_CALL_IS_ROOT = 1 << 1,    /* a resume that opens the first frame of a stack */
    ST_CALL_IS_SWITCH = 1 << 2,  /* a resume on another stack */
    ST_CALL_IS_UNWOUND = 1 << 3, /* a return that never ran, as after longjmp */
    ST_CALL_IS_GUESSED = 1 << 4, /* the trace allows another reading */
    ST_CALL_IS_INTERRUPT = 1 << 5,
    ST_CALL_HAS_CAUSE = 1 << 6,
};

/*
 * A call, a trap and a root each open a frame. A return closes the innermost, and every frame gets
 * one in the end. A tail call does both.
 */
struct st_call_event {
    uint64_t index;  /* of the hart's last instruction before it; at the start, of its first */
    uint64_t ran;    /* instructions on this stack until then */
    uint64_t cycles; /* likewise, if the batches have timings, whose cycles then never fall */
    uint64_t from;   /* that instruction's pc */
    uint64_t to;
    uint32_t function; /* for st_calls_function */
    uint32_t depth;    /* of that function's frame; a stack's first has 0 */
    uint32_t context;  /* which stack, numbered from 0 as they appear */
    uint32_t cause;
    uint16_t slot; /* a small number for the stack, which another gets once it is empty */
    uint16_t hart;
    uint8_t kind; /* an enum st_call_kind */
    uint8_t flags;
};

ST_INLINE bool st_event_closes_frame(const struct st_call_event *event)
{
    return event->kind == ST_CALL_RETURN || event->kind == ST_CALL_TAIL;
}

ST_INLINE bool st_event_opens_frame(const struct st_call_event *event)
{
    return event->kind != ST_CALL_RETURN &&
           (event->kind != ST_CALL_RESUME || (event->flags & ST_CALL_IS_ROOT));
}

/* Receives events in order, some hundreds at a time. */
struct st_call_listener {
    void (*on_events)(void *context, const struct st_calls *calls,
                      const struct st_call_event *events, size_t count);
    void *context;
};

struct st_calls_options {
    const struct st_trace_program *program; /* may be NULL; it must outlive the tracker */
    unsigned xlen;
    bool has_traps; /* as in st_trace_facts */
    bool has_gaps;
    struct st_call_listener listener; /* optional */
};

/* NULL when memory is out. */
struct st_calls *st_calls_new(const struct st_calls_options *options);
void st_calls_free(struct st_calls *calls);

/*
 * Follows batches[0]. The others come next, and settle what would be a guess without them: which of
 * two stacks goes on, or whether a jump was interrupted. ST_CALLS_LOOKAHEAD blocks are enough.
 * All batches must have one code. False when memory is out.
 */
#define ST_CALLS_LOOKAHEAD 8192
bool st_calls_add_batch(struct st_calls *calls, const struct st_batch *batches, size_t count);

/* For a log that shows only later what it has. */
void st_calls_revise(struct st_calls *calls, bool has_traps, bool has_gaps);

/* Closes all frames with silent returns, and hands the listener the last events. */
void st_calls_finish(struct st_calls *calls);

/* For a trace that stops telling of sp. */
void st_calls_forget_sp(struct st_calls *calls);

/* Whether a stack has reached ST_MAX_CALL_DEPTH. */
bool st_calls_overflowed(const struct st_calls *calls);

/* Functions are numbered from 0, as their code is first seen. */
struct st_call_function st_calls_function(const struct st_calls *calls, uint32_t function);

/*
 * Follows a batch up to and including its instruction at `position`, for the stack just there.
 * The rest of that batch is dropped, so this is the last call that adds to the tracker.
 */
bool st_calls_add_until(struct st_calls *calls, const struct st_batch *batch, uint32_t position);

/*
 * For a simulator that makes no batches, in place of those above. Call st_calls_jump for the
 * first instruction, and then for each one that st_calls_cares about; others may be left out. It
 * takes effect at once. Both are false when memory is out.
 */
bool st_calls_jump(struct st_calls *calls, uint32_t hart, uint64_t pc, uint32_t bits,
                   uint64_t next_pc);
bool st_calls_trap(struct st_calls *calls, uint32_t hart, const struct st_trap *trap,
                   uint64_t handler_pc);

/* The distinct instructions that st_calls_jump was given. */
const struct st_code *st_calls_jumps(const struct st_calls *calls);

/* Whether no stack is waiting to run again, so that a return cannot be a switch to one. */
bool st_calls_runs_alone(const struct st_calls *calls);

/* Whether mret or sret has run, so that there may be an operating system. */
bool st_calls_has_trap_returns(const struct st_calls *calls);

/* True for jal, jalr, their compressed forms, mret and sret, and for little else. */
ST_INLINE bool st_calls_cares(uint32_t bits)
{
    if ((bits & 3) == 3) {
        return (bits & 0x77) == 0x67 || (bits & 0x0fffffff) == 0x00200073;
    }
    return (bits & 0x6003) == 0x2001 || (bits & 0xe07f) == 0x8002 || (bits & 0xe003) == 0xa002;
}

struct st_call_frame {
    uint64_t pc; /* where the frame is: its call, or for one that a trap stopped, the epc */
    struct st_code_owner owner;
    bool is_trap; /* a trap entered it, and no call */
    bool is_tail; /* tail calls led to it, so frames above it are gone */
};

typedef ST_VEC(struct st_call_frame) st_call_frames;

/*
 * Lists the frames of the hart's stack, innermost first. `pc` is the instruction that the hart is
 * at, and becomes the first frame's. False when memory is out.
 */
bool st_calls_stack(const struct st_calls *calls, uint32_t hart, uint64_t pc,
                    st_call_frames *frames);

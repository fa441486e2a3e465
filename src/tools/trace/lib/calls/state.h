/* What the parts of the call tracker share. */
#pragma once

#include "tools/trace/lib/calls/tracker.h"

#define ST_CALLS_NONE UINT32_MAX
#define ST_HELD_EVENTS 256
#define ST_JUMP_CACHE 4096

/* What is known of one address. */
struct st_call_place {
    uint64_t pc;
    const struct st_trace_symbol *symbol;
    struct st_code_owner owner; /* of the code that ran here last */
    uint32_t function;          /* without a symbol, ST_CALLS_NONE until a frame starts here */
    uint32_t caller;            /* the exit whose call returns here, or ST_CALLS_NONE */
    bool is_entry;              /* its symbol starts here */
    bool is_millicode;          /* __riscv_save_N and __riscv_restore_N */
    bool is_borrowed; /* it belongs to whoever jumps to it: millicode, a label, a cold part */

    /* These are learned as the trace goes. */
    uint64_t called_from; /* see st_calling_frame: the last whose call returns here, or 0 */
    bool is_vector;       /* traps come here */
    bool has_looked_ahead;
    bool switches; /* this return, or a trap at this instruction, has led to another stack */
};

enum st_exit_kind {
    ST_EXIT_NEXT,
    ST_EXIT_BRANCH,
    ST_EXIT_JUMP,
    ST_EXIT_ECALL,
    ST_EXIT_CALL,

    /* From here on, only the trace can tell the target. */
    ST_EXIT_INDIRECT_JUMP,
    ST_EXIT_INDIRECT_CALL,
    ST_EXIT_SWAP, /* it reads one link register and writes the other */
    ST_EXIT_RETURN,
    ST_EXIT_BY_T0, /* a return if a frame expects it, and otherwise a jump */
    ST_EXIT_TRAP_RETURN,
    ST_EXIT_UNKNOWN, /* the trace lacks the bits */
};

/* What is known of one block, and above all of its last instruction. */
struct st_block_exit {
    uint32_t quiet[2]; /* blocks that have followed it and can never change a stack */
    uint32_t count;
    uint8_t kind; /* an enum st_exit_kind */
    bool links_t0;
    bool reads_trap_csr; /* the cause or the epc */
    bool reads_scratch;
    bool writes_epc;
    bool may_acknowledge; /* it could end an interrupt's request */
    bool loads;           /* before it does that */
    bool saves_sp;        /* in memory, in a CSR or in another register */

    /* Places. */
    uint32_t first;
    uint32_t last;
    uint32_t next;
    uint32_t target; /* of a direct jump; else `next` */

    /* If it runs on into another function: where, and how many instructions are in that. */
    uint32_t crossing;
    uint32_t crossed_count;

    uint64_t last_pc;
    uint64_t next_pc;
    uint64_t constant_target; /* of an indirect jump whose block computes it; or ST_NO_TARGET */
    uint32_t bits;

    struct st_code_owner owner;
    uint64_t mismatch_epoch; /* the program's, when the owner was found */
};

#define ST_NO_TARGET 1

struct st_open_call {
    uint64_t return_addr; /* odd if no call made the frame; for a trap, one more than the epc */
    uint64_t sp;          /* when it began; 0 if unknown */
    const struct st_trace_symbol *symbol;
    uint32_t function;
    uint32_t exit; /* what ran before it, or ST_CALLS_NONE */
    bool is_trap;
    bool is_tail;
    bool has_saved_sp; /* so an mret from it may be a switch, which suspends its stack */
    bool is_pending;   /* the trap hid where the exit went, which its end will show */
};

#define ST_NO_RETURN 1 /* of a root, and of a call that was guessed */

/* A stack: a thread, a coroutine, or all that a hart ever runs. */
struct st_context {
    ST_VEC(struct st_open_call) frames;
    struct st_open_call left; /* while it is suspended: the frame that it left */
    struct st_map callers;    /* once there are other stacks: its own called_from, by place */
    uint64_t ran;
    uint64_t cycles;
    const struct st_trace_file *program; /* of those at one address, the one that it runs */
    uint32_t number;
    uint32_t successor; /* the stack that last ran after it for sure, or ST_CALLS_NONE */
    uint32_t trap_count;
    uint16_t slot;
    bool has_restarted; /* its root is where an mret or sret went, with no frames left below */
};

/* A frame that a longjmp may go back to: one more than its depth, and then its function. */
ST_INLINE uint64_t st_calling_frame(const struct st_context *context, size_t depth)
{
    return (uint64_t)(depth + 1) << 32 | context->frames.items[depth].function;
}

struct st_hart_state {
    struct st_context *context; /* NULL before the first instruction; it always has a frame */
    uint32_t exit;              /* what has yet to take effect, or ST_CALLS_NONE */
    uint16_t number;
    bool has_trap;    /* the trace told of one, and the handler comes next */
    bool is_deferred; /* the exit takes effect when that trap ends, where we can look ahead */
    struct st_trap trap;
    uint64_t index; /* these two are of the last instruction */
    uint64_t from;
    uint64_t sp;
    uint64_t cycle;
    uint64_t crossed_cycles; /* those of the exit's crossed_count instructions */
};

struct st_calls {
    struct st_calls_options options;
    ST_VEC(struct st_block_exit) exits; /* by block */
    ST_VEC(struct st_call_place) places;
    ST_VEC(struct st_call_function) functions;
    struct st_map place_numbers;
    struct st_map function_numbers;

    ST_VEC(struct st_context *) waiting; /* the one that ran longest ago comes first */
    ST_VEC(uint16_t) free_slots;
    uint16_t slot_count;
    uint32_t context_count;
    size_t waiting_frames;
    uint64_t mismatch_epoch; /* the program's, as of this batch */
    bool has_trap_returns;
    bool traps_switch; /* some trap has ended on another stack */
    bool last_trap_switched;
    bool has_kernel_stacks; /* a return has switched stacks within a trap, as in xv6 and Linux */
    bool has_overflowed;
    bool has_failed;

    /* The batches in sight, and the block of the first that is being entered. */
    const struct st_batch *batches;
    size_t batch_count;
    size_t block_at;

    uint64_t to; /* for events */
    size_t event_count;
    struct st_call_event events[ST_HELD_EVENTS];
    struct st_hart_state harts[ST_MAX_HARTS];

    /* For st_calls_jump: a block for each jump, and by a hash of the pc, its number plus one. */
    struct st_code jumps;
    uint32_t jump_cache[ST_JUMP_CACHE];
};

/* exits.c. The first two may move the places, and set has_failed when memory is out. */
uint32_t st_calls_place(struct st_calls *calls, uint64_t pc);
bool st_calls_learn(struct st_calls *calls, const struct st_code *code);
uint32_t st_calls_name_place(struct st_calls *calls, struct st_call_place *place);

/* The owner of a block's first instruction, by the block's bits alone. */
struct st_code_owner st_calls_owner(const struct st_calls *calls, uint32_t block);

/* Names a block's first address after its own code, since other code may have run there too. */
void st_calls_review(struct st_calls *calls, struct st_context *context, uint32_t block);

/* Whether an exit that names its target can go there. */
ST_INLINE bool st_exit_reaches(const struct st_block_exit *exit, uint32_t place)
{
    bool may_go_on = exit->kind != ST_EXIT_JUMP && exit->kind != ST_EXIT_CALL;
    return place == exit->target || (place == exit->next && may_go_on);
}

/* A call that ends a function does not return, so whoever lands after it begins something new. */
ST_INLINE bool st_place_starts_function(const struct st_call_place *place)
{
    return place->is_entry && !place->is_borrowed;
}

/* Whether a call from this exit is one that makes a frame. */
ST_INLINE bool st_exit_calls(const struct st_block_exit *exit, const struct st_call_place *to)
{
    bool is_millicode = exit->links_t0 && (to->is_millicode || !to->symbol);
    bool reads_pc = to->pc == exit->next_pc && to->symbol && !to->is_entry;
    return !is_millicode && !reads_pc;
}

/* lookahead.c: each looks ahead from the block that is being entered. */

/* Whether that block starts a trap handler. */
bool st_lookahead_finds_handler(const struct st_calls *calls);

/* The first program that the code shows, before the next trap; or NULL. */
const struct st_trace_file *st_lookahead_program(const struct st_calls *calls);

/* Writes where the frames that are open now will return to, as far as that can be seen. */
#define ST_MOST_RETURNS_AHEAD 32
size_t st_lookahead_returns(const struct st_calls *calls, uint64_t returns[ST_MOST_RETURNS_AHEAD]);

/* rules.c */

/* Lets a block's last instruction take effect. If `is_sure`, no trap came between. */
void st_calls_transfer(struct st_calls *calls, struct st_hart_state *hart, uint32_t number,
                       struct st_call_place *to, bool is_sure);

/* Opens the frame of a trap that the trace told of. */
void st_calls_enter_trap(struct st_calls *calls, struct st_hart_state *hart,
                         struct st_call_place *to);

/* contexts.c */

/* Gives a hart its first stack. */
void st_calls_start(struct st_calls *calls, struct st_hart_state *hart, struct st_call_place *at);

/*
 * Finds the stack that goes on at `to`, now that the hart's own has left the frame `left`, and
 * makes it the hart's. True if that stack has a pending jump, whose exit is then in left->exit.
 */
bool st_calls_land(struct st_calls *calls, struct st_hart_state *hart, struct st_open_call *left,
                   struct st_call_place *to, struct st_call_place *by, bool is_trap_return);

/* Closes the frames of a stack that will not run again, and frees it. */
void st_calls_end_context(struct st_calls *calls, const struct st_hart_state *hart,
                          struct st_context *context);

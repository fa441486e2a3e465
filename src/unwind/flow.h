/*
 * Private to unwind/: following the branches of code, with symbolic values. An address that control
 * goes to has its mode bit.
 */
#pragma once

#include "unwind/frame_state.h"

#define ST_CODE_BUFFER_SIZE 256

/* The code that is read. It belongs to one thread. */
struct st_code_reader {
    const struct st_arch *arch;
    bool (*read)(void *context, uint64_t address, void *to, size_t size);
    bool (*never_returns)(void *context, uint64_t callee); /* optional */
    void *context;
    unsigned budget; /* how many more instructions may be decoded */

    /* The rest is private, and begins as zeros. */
    uint64_t buffer_start;
    size_t buffer_size;
    uint8_t buffer[ST_CODE_BUFFER_SIZE + ST_SLACK];
};

/* False if there is no instruction, or no budget. */
bool st_read_effects(struct st_code_reader *code, uint64_t pc, struct st_effects *out);

enum st_flow_goal {
    ST_TO_LOOKUP_PC,     /* from a function's entry to the instruction at `lookup_pc` */
    ST_TO_RETURN,        /* to a return, or a tail call */
    ST_TO_PROVEN_RETURN, /* to a return alone */
    ST_TO_ANY_RETURN,    /* to a return, whatever is known of the stack */
    ST_TO_FIRST_CALL,    /* to a call or a return, whichever is first */
};

struct st_flow_request {
    enum st_flow_goal goal;
    uint64_t start;
    uint64_t lookup_pc;
    bool follows_call; /* the instruction before `start` was one */

    /* The function's bytes, or none. No path runs off their end. */
    uint64_t function;
    uint64_t function_size;

    /* Pass only calls whose callee is seen to return: after any other, anything may follow. */
    bool proves_calls;
};

struct st_flow_result {
    /* Of the path that reached the goal. Paths with fewer calls are tried first. */
    struct st_frame_state state;
    bool has_left;           /* the function, and so did not end at a call */
    bool is_doubtful;        /* it has passed a call, or the default of a switch */
    bool is_doubtful_beyond; /* and has done so outside the function's bytes */
    uint16_t argument_size;  /* that its return pops */

    /* What was seen on the way, whether or not the goal was reached. */
    bool has_switch; /* a jump through a register, in the state `at_switch` */
    struct st_frame_state at_switch;
    bool moves_sp_in_loop; /* `start` is in such a loop */
    bool starts_thread;    /* a call through a register came first, with a frame pointer of 0 */
    bool ends_thread;      /* the system call came before any branch or call */
};

/* False if no path reaches the goal. */
bool st_flow_search(struct st_code_reader *code, const struct st_flow_request *request,
                    struct st_flow_result *result);

/* Whether the stack is as a call leaves it, whenever control reaches this address. */
bool st_flow_is_entry(struct st_code_reader *code, uint64_t address);

/* Whether a call follows with no change to the frame, so that this is no prologue or epilogue. */
bool st_flow_has_frame_of_call(struct st_code_reader *code, uint64_t pc);

/* What ends at a return address. It is no call if the code cannot be read. */
struct st_call st_flow_call_before(struct st_code_reader *code, uint64_t return_addr);

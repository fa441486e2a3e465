/*
 * How strongly a stack of bare addresses says that a file was loaded with some bias.
 *
 * Evidence is counted in bits: each halves the odds that chance alone would fit so well. An address
 * that follows a call is some, a call that leads to the function of the frame before it is more,
 * and so is a name that the log gives. Any thread may ask.
 */
#pragma once

#include "tools/crash/resolve/code_files.h"

#define ST_MOST_WEIGHED 96 /* frames of a stack; those after them only have to agree */

struct st_bare_frame {
    uint64_t address;     /* a return address as it was on the stack, unless it `is_exact` */
    struct st_slice name; /* as the log has it, or empty */
    bool is_exact;
    bool is_elsewhere; /* it is known to be in another file */
    bool is_top;       /* of its thread */
};

struct st_bare_stack {
    size_t count;
    struct st_bare_frame frames[ST_MOST_WEIGHED];
    bool is_one_file;  /* all that are not elsewhere are known to be in the file */
    bool may_be_moved; /* the log may have all return addresses less one */
    const struct st_build_id *program_id; /* NULL if it is not known */
};

struct st_bias_evidence {
    uint64_t bias;
    bool is_moved;

    double bits;
    unsigned calls;         /* distinct addresses that follow one */
    unsigned named_callees; /* of those calls: it names its callee, and the frame before is ours */
    unsigned links;         /* of those: that frame is in the callee */
};

/* False if no call returns to `return_addr`, or a direct one that is not seen to reach `pc`. */
bool st_call_may_lead_to(struct st_module *module, uint64_t return_addr, uint64_t pc);

/* Fills in the rest of `evidence` from its first two fields. False if the code refutes them. */
bool st_weigh_bias(struct st_code_file *file, const struct st_bare_stack *stack,
                   struct st_bias_evidence *evidence);

/* Where the polls of an inlined async function begin and end, if that can be shown. */
#pragma once

#include "async/tracing/functions.h"
#include "async/tracing/machine_code.h"

struct st_inlined_poll {
    const struct st_instruction *dispatch; /* it loads `__state`, once a poll; or NULL */
    st_u64s exits;                         /* ELF addresses; the caller frees them */
};

/* `host` has the instructions around the body. False when memory is out. */
bool st_inlined_poll_find(const struct st_functions *functions, const struct st_function *function,
                          const struct st_body *body, const st_instructions *host,
                          struct st_inlined_poll *out);

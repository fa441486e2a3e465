/* Where the polls of an inlined async function begin and end, if that can be shown. */
#pragma once

#include "rust/functions.h"
#include "rust/machine_code.h"

/* The caller frees both lists. */
struct st_inlined_poll {
    st_u32s loads; /* indexes in the host: one of these loads `__state`, once a poll; or none */
    st_u64s exits; /* ELF addresses */
};

/* `host` has the instructions around the body.  */
void st_inlined_poll_find(const struct st_functions *functions, const struct st_function *function,
                          const struct st_body *body, const st_instructions *host,
                          struct st_inlined_poll *out);

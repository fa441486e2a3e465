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

/* How the polls of an async function come to the one future that it awaits at some place. */
struct st_held_poll {
    bool is_known;     /* each comes to it at most once; if not, the rest means nothing */
    bool is_avoidable; /* there is a way through the host that has none of its code */
    st_u64s starts;    /* ELF addresses in its code: one is passed on each way in, and none twice */
};

/* `body` is that future's, and `host` has the code of the function. The caller frees `starts`. */
void st_held_poll_find(const struct st_functions *functions, const struct st_body *body,
                       const st_instructions *host, struct st_held_poll *out);

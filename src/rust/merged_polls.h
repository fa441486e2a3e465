/*
 * Which future a poll is for, where the compiler or the linker has merged equal poll functions.
 *
 * Only one of them keeps its code and its debug data. Its probes then also see the polls of the
 * others, its twins. Not thread-safe.
 */
#pragma once

#include "rust/functions.h"

#define ST_ANY_STATE (-1)

struct st_merged;

struct st_merged *st_merged_open(struct st_functions *functions);
void st_merged_close(struct st_merged *merged);

/* Whether the code of a poll function may also serve another future. */
bool st_merged_may_share(const struct st_functions *functions, const struct st_function *code);

/* Fails if a future of another name may enter the code of the functions with this name. */
bool st_merged_check_unshared(const struct st_functions *functions, const char *name,
                              struct st_error *err);

/* Whether a poll that enters `code` may be one of `future`. */
bool st_merged_may_run(const struct st_function *code, const struct st_function *future);

/* What is known of a poll's surroundings. */
struct st_poll_context {
    const struct st_function *parent; /* the future that polls it, or NULL */
    uint64_t offset;                  /* from the parent's address to its own */
    int64_t state;                    /* the parent's `__state` around it, or ST_ANY_STATE */
    uint64_t return_addr;             /* an ELF address, or 0 */
};

struct st_poll_identity {
    const struct st_function *future; /* one that is `is_ambiguous`, if nothing tells */
    bool is_contested;                /* the parent has several candidates at this offset */
};

struct st_poll_identity st_merged_identify(const struct st_functions *functions,
                                           const struct st_function *code,
                                           const struct st_poll_context *context);

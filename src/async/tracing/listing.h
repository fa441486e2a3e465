/* What `async list` prints: a program's functions by crate. */
#pragma once

#include "async/tracing/whitelist.h"

/*
 * JSON has a line for each crate: `crate`, `library`, `listed` and `functions`, each of which has
 * `name`, `kind`, `file`, `line`, `listed` and `counted`. Failure shows in `out`.
 */
void st_listing_put(struct st_functions *functions, const struct st_whitelist *whitelist,
                    bool as_json, struct st_buffer *out);

/* Which of a target's mappings a snapshot reads: its Rust modules, and its heaps. */
#pragma once

#include "target/target.h"
#include "tools/async/snapshot.h"

typedef ST_VEC(struct st_address_range) st_async_ranges;

/* A zeroed one is empty. */
struct st_async_mapped {
    ST_VEC(struct st_rust_module) modules;
    st_async_ranges ranges; /* the writable ones */
    struct st_address_range libc_data;

    ST_VEC(struct st_rust_index *) catalogs; /* private: all that were ever opened */
};

/*
 * Brings it up to date with the target's mappings. If no module has a catalog,
 * it fails as st_rust_index_open does.
 */
bool st_async_mapped_update(struct st_async_mapped *mapped, const struct st_target *target,
                            struct st_error *err);
void st_async_mapped_free(struct st_async_mapped *mapped);

/* Sets the target's modules, ranges and libc_data. */
void st_async_mapped_describe(const struct st_async_mapped *mapped, struct st_async_target *target);

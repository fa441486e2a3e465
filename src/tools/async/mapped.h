/* Which of a target's mappings a snapshot reads: its Rust modules, and its heaps. */
#pragma once

#include "target/target.h"
#include "tools/async/snapshot.h"

/* A zeroed one is empty. */
struct st_async_mapped {
    ST_VEC(struct st_rust_module) modules;
    st_address_ranges ranges; /* the writable ones */
    struct st_address_range libc_data;

    /* Optional: files with debug data, each of which must be the build of a mapped file. */
    ST_VEC(struct st_module *) substitutes;

    ST_VEC(struct st_rust_index *) indexes; /* private: all that were ever opened */
};

/* Follows the target's mappings. If no module has an index, it fails as st_rust_index_open does. */
bool st_async_mapped_update(struct st_async_mapped *mapped, const struct st_target *target,
                            struct st_error *err);
void st_async_mapped_free(struct st_async_mapped *mapped);

/* Whether two files have one build id, or else the same code. One may be stripped. */
bool st_async_is_same_build(struct st_elf *a, struct st_elf *b);

/* Sets the input's modules, ranges and libc_data. */
void st_async_mapped_describe(const struct st_async_mapped *mapped,
                              struct st_snapshot_input *input);

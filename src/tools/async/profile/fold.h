/* Private to async/profile/: from a thread's sampled stack to the await chain that it was in. */
#pragma once

#include "profile_data/profile.h"
#include "rust/index.h"
#include "tools/async/profile/profiler.h"

enum st_stack_kind {
    ST_STACK_PLAIN,    /* it has nothing of a runtime, or runs a blocking job; it stays as it is */
    ST_STACK_TASK,     /* it begins at the outermost future of a task */
    ST_STACK_EXECUTOR, /* a runtime between tasks: the one frame "[executor]" */
};

struct st_folded_stack {
    uint32_t call; /* in the new profile */
    enum st_stack_kind kind;
};

/* The indexes of the modules that have been seen. A zeroed one is empty. */
struct st_rust_indexes {
    struct st_map by_module; /* 1 for one that has none */
    ST_VEC(struct st_rust_index *) all;
    struct st_error problem; /* of the first module with Rust in it that has none */
};

/* Set the first five members, and zero the rest. */
struct st_stack_folder {
    const struct st_profile *from;
    struct st_profile *to; /* it has the same mappings */
    st_location_finder *find;
    void *context;
    struct st_rust_indexes *indexes;

    ST_VEC(struct st_logical_frame) frames;
    ST_VEC(struct st_frame_run) runs; /* by location */
    struct st_map folded;             /* by call */
    st_u32s stack;                    /* indexes in the frames */
};

struct st_folded_stack st_fold_stack(struct st_stack_folder *folder, uint32_t call);
void st_stack_folder_free(struct st_stack_folder *folder);
void st_rust_indexes_free(struct st_rust_indexes *indexes);

/* Adds a future to a chain, and below it the frame of its .await, if `awaits` and it has a place.
 */
uint32_t st_add_future_call(struct st_profile *profile, uint32_t caller, const char *name,
                            const char *file, uint32_t line, bool awaits);

/* Giving a profile's locations their names: each once, and those of all modules in one batch. */
#pragma once

#include "tools/profile/segments.h"

enum st_kernel_state {
    ST_KERNEL_UNTRIED,
    ST_KERNEL_OPENING,
    ST_KERNEL_TRIED,
};

/* All of it is private. */
struct st_namer {
    struct symtrail *symbolizer;
    struct st_profile *profile;
    const struct st_segments *segments;
    struct symtrail_source *kernel;
    enum st_kernel_state kernel_state;
    pthread_t opener;
    bool symbolizes;
    bool has_other_kernel;
    uint32_t kernel_mapping; /* ST_PROFILE_NONE until a location needs it */
    size_t named;            /* how many locations are done */
};

/* Without `symbolizes`, it only gives the kernel's locations their mapping. */
void st_namer_init(struct st_namer *namer, struct symtrail *symbolizer, struct st_profile *profile,
                   const struct st_segments *segments, bool symbolizes);

/* Takes over the source that names the kernel's code, or NULL, in place of the running kernel. */
void st_namer_use_kernel(struct st_namer *namer, struct symtrail_source *kernel);

/* The names last until then. */
void st_namer_free(struct st_namer *namer);

/* Starts to read the kernel's symbols on another thread, since it is slow to list them. */
void st_namer_expect_kernel(struct st_namer *namer);

/* Fills the results of the locations that are new since the last call. */
void st_name_locations(struct st_namer *namer);

/* The module and the ELF address of a location outside the kernel. `context` is the namer. */
struct st_query st_namer_query(void *context, const struct st_profile_location *location);

/* Giving a profile's locations their names: each once, and those of all modules in one batch. */
#pragma once

#include "tools/profile/kernel_opener.h"
#include "tools/profile/segments.h"

/* All of it is private. */
struct st_namer {
    struct symtrail *symbolizer;
    struct st_profile *profile;
    const struct st_segments *segments;
    struct st_kernel_opener kernel;
    bool symbolizes;
    bool leaves_kernel;
    bool has_warned;
    uint32_t kernel_mapping; /* ST_PROFILE_NONE until a location needs it */
    size_t named;            /* how many locations are done */
};

/* Without `symbolizes`, it only gives the kernel's locations their mapping. */
void st_namer_init(struct st_namer *namer, struct symtrail *symbolizer, struct st_profile *profile,
                   const struct st_segments *segments, bool symbolizes);

/* For a profile that may be of another kernel: its locations there get no names and no mapping. */
void st_namer_leave_kernel(struct st_namer *namer);

/* The names last until then. */
void st_namer_free(struct st_namer *namer);

/* Starts to read the kernel's symbols on another thread. */
void st_namer_expect_kernel(struct st_namer *namer);

/* Fills the results of the locations that are new since the last call. */
void st_name_locations(struct st_namer *namer);

/* The module and the ELF address of a location outside the kernel. `context` is the namer. */
struct st_query st_namer_query(void *context, const struct st_profile_location *location);

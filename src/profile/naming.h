/* Giving a profile's locations their names: each once, and those of all modules in one batch. */
#pragma once

#include "profile/segments.h"

struct st_namer {
    struct symtrail_source source; /* its addresses are the indexes of user locations */
    struct st_profile *profile;
    const struct st_segments *segments;
    struct symtrail_source *kernel; /* opened on first use */
    bool has_tried_kernel;
    size_t named; /* how many locations are done */
};

void st_namer_init(struct st_namer *namer, struct symtrail *symbolizer, struct st_profile *profile,
                   const struct st_segments *segments);

/* The names last until then. */
void st_namer_free(struct st_namer *namer);

/* Fills the results of the locations that are new since the last call. False when memory is out. */
bool st_name_locations(struct st_namer *namer);

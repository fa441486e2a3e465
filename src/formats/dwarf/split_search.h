/* Private to formats/dwarf/: from a skeleton to its split unit, in the package or else in a .dwo
 * file. */
#pragma once

#include "formats/dwarf/build.h"

struct st_split_search {
    const struct st_dwarf_host *host;
    const struct st_unit *skeleton;
    struct st_dwarf_scratch *scratch;
    const struct st_warner *warner; /* hears of each .dwo file that is not used */
    struct st_error *err;

    /* The unit lasts until this returns. On failure it fills `err`. */
    bool (*use)(const struct st_unit *unit, void *context);
    void *context;
    bool use_failed;
};

/* Returns whether the unit was found, and so was given to `use`. */
bool st_split_search_run(struct st_split_search *search);

/* Finding the files that a perf.data has mapped, and only the builds that ran. */
#pragma once

#include "procfs/maps.h"
#include "tools/profile/input/input.h"

struct st_perf_mapped_files {
    struct st_profile_input *input;
    bool has_our_kernel;
};

/* For st_replay.open_file. */
struct st_file *st_perf_open_mapped(void *context, const struct st_mapping *mapping,
                                    struct st_error *err);

/* perf's copy outlasts a change of kernel, and is read several times faster than /proc's list. */
void st_perf_use_cached_kallsyms(struct st_profile_input *input, const struct st_build_id *id);

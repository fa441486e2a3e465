/* A kernel as a source: kallsyms names everything, and files add lines where they are found. */
#pragma once

#include "formats/elf/elf.h"
#include "symbolize/source.h"

/* What a caller may know beyond the options. Either member may be zero. */
struct st_kernel_hints {
    struct st_build_id id; /* of the kernel that a saved list is from */

    /* All that will ever be looked up. Linux takes 40 ms to list its symbols, and fewer may do. */
    st_u64s only_addresses;
};

/* symtrail_open_kernel with our own kind of error. */
struct symtrail_source *st_kernel_source_open(struct symtrail *symbolizer,
                                              const struct symtrail_kernel_options *options,
                                              const struct st_kernel_hints *hints,
                                              struct st_error *err);

bool st_is_running_kernel(const struct st_build_id *id);

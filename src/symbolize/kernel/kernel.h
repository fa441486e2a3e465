/* A kernel as a source: kallsyms names everything, and files add lines where they are found. */
#pragma once

#include "symbolize/source.h"

/* symtrail_open_kernel with our own kind of error. */
struct symtrail_source *st_kernel_source_open(struct symtrail *symbolizer,
                                              const struct symtrail_kernel_options *options,
                                              struct st_error *err);

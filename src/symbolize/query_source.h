/* Queries into any modules as one source, so that they make one batch. Address i is query i. */
#pragma once

#include "symbolize/source.h"

/* It holds nothing and is not closed. It serves st_source_prepare and st_source_answer only. */
struct st_query_source {
    struct symtrail_source base;
    const struct st_query *queries;
};

struct st_query_source st_query_source_over(struct symtrail *symbolizer,
                                            const struct st_query *queries);
